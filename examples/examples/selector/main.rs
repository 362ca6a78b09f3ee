//! A `mio` server on the adaptive execution strategy: one strategy selects, and is chained to one
//! per connection, which parses requests.
//!
//! A request is a line, `ID VERB [ARGUMENTS]`. Replies carry the same `ID`, in any order.
//!
//! | Request | Reply |
//! |---|---|
//! | `PING` | `PONG` |
//! | `SET key value` | `OK`, or `FULL` |
//! | `WAIT key` | `VALUE value` once the key is set, or `NONE` after a minute; `BUSY` under overload |
//!
//! ```text
//! cargo run -p workload-examples --example selector -- 7000
//! printf '1 WAIT k\n2 PING\n3 SET k hello\n' | nc 127.0.0.1 7000
//! ```

mod connection;
mod requests;
mod server;
#[cfg(test)]
mod tests;

use std::error::Error;

fn main() -> Result<(), Box<dyn Error>> {
    let port = std::env::args().nth(1).map_or(Ok(0), |port| port.parse());
    let port = port.map_err(|error| format!("the argument must be a port: {error}"))?;
    let server = server::Server::start(workload::manager(), port)?;
    println!("listening on {}; press Enter to stop", server.address);
    std::io::stdin().read_line(&mut String::new())?;
    print!("{}", workload::manager().dump());
    println!("{}", server.stop()?);
    Ok(())
}
