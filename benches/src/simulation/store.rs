//! The fleet's real script, on a stand-in for the few commands that it uses.

use mlua::{Function, Lua, Table};
use workload_runtime::testing::Call;

const SERVER: &str = r"
    local server = { data = {}, published = {} }
    local function hash(key)
      server.data[key] = server.data[key] or {}
      return server.data[key]
    end
    local commands = {
      TIME = function() return { math.floor(server.now / 1e6), server.now % 1e6 } end,
      HGET = function(key, field) return hash(key)[field] or false end,
      HMGET = function(key, a, b) return { hash(key)[a] or false, hash(key)[b] or false } end,
      HDEL = function(key, field) hash(key)[field] = nil end,
      HSET = function(key, a, x, b, y)
        hash(key)[a] = tostring(x)
        if b then hash(key)[b] = y end
      end,
      HGETALL = function(key)
        local all = {}
        for field, value in pairs(hash(key)) do
          all[#all + 1] = field
          all[#all + 1] = value
        end
        return all
      end,
      EXPIRE = function() end,
      PUBLISH = function(channel, key) table.insert(server.published, { channel, key }) end,
    }
    local function call(name, ...)
      return commands[name](...)
    end
    redis = { call = call, pcall = call, error_reply = error }
    function server.run(script, now, key, arguments)
      server.now, server.published, KEYS, ARGV = now, {}, { key }, arguments
      return script(), server.published
    end
    function server.copy()
      local copy = {}
      for key, fields in pairs(server.data) do
        copy[key] = {}
        for field, value in pairs(fields) do copy[key][field] = value end
      end
      return copy
    end
    return server
";

/// The contents of a store at one moment.
pub struct Backup(Table);

pub(super) struct Store {
    lua: Lua,
    server: Table,
}

impl Store {
    pub fn new() -> Self {
        let lua = Lua::new();
        let server = lua.load(SERVER).call(()).expect("it is valid");
        Self { lua, server }
    }

    pub fn load(&self, script: &str) -> Function {
        self.lua.load(script).set_name("exchange.lua").into_function().expect("it is valid")
    }

    /// The reply, and the channel and the key of each hint.
    pub fn run(&self, script: &Function, seconds: f64, call: &Call) -> (String, Vec<[String; 2]>) {
        let run: Function = self.server.get("run").expect("it is there");
        let arguments = (script, (seconds * 1e6).floor(), &*call.key, call.arguments.clone());
        run.call(arguments).unwrap_or_else(|error| panic!("{error}"))
    }

    pub fn backup(&self) -> Backup {
        Backup(
            self.server
                .get::<Function>("copy")
                .and_then(|copy| copy.call(()))
                .expect("it is there"),
        )
    }

    /// With `None`, it is flushed.
    pub fn restore(&self, backup: Option<Backup>) {
        let data =
            backup.map_or_else(|| self.lua.create_table().expect("there is memory"), |it| it.0);
        self.server.set("data", data).expect("it is a plain table");
    }
}
