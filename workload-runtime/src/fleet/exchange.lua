-- The store's side of one shared limit: a replica says what it holds and wants, and hears what it
-- may use. README.md states the protocol and the format. Times are in microseconds.

local FORMAT = 1
local LEASE, RENEWAL, SILENCE, SCARCE_FOR = 2500000, 500000, 1250000, 1000000
-- How long a replica keeps a slot that goes round: its only one, or one of several.
local SHORT_TURN, LONG_TURN = 50000, 2000000
local KEPT_FOR_SECONDS = 30 * 86400
local NONE = 1e18
-- The lines: of replicas below their fair share, and of those that want a slot of the remainder.
local OWED, EXTRA = 1, 2
local PLENTIFUL, CONTESTED, SCARCE = 0, 1, 2
-- These bound the time of a call in a large fleet.
local SWEEP_PAUSE_PER_REPLICA, MOST_SWEPT_AT_ONCE, MOST_HAND_OUTS = 200, 64, 64

-- Tokens are reserved this far ahead. When they run out, each replica gets this many seconds of its share
-- at a time.
local HORIZON, BATCH_SECONDS = 250000, 0.1
-- A replica's last call is remembered for longer than a copy of an earlier one can be on its way.
local NOTE_KEPT_FOR = 10000000

local STATE = { 'last', 'learning_until', 'sweep_at', 'scarce_until', 'limit', 'level', 'total',
  'wanted', 'replicas', 'head1', 'tail1', 'head2', 'tail2', 'doubt_until' }
local RECORD = { 'expires', 'seq', 'limit', 'held', 'want', 'grant', 'line', 'ticket', 'turn_ends',
  'supply', 'is_hinted' }
local BUCKET = { 'tokens', 'at', 'began', 'refill', 'room' }
local NOTE = { 'expires', 'seq', 'is_metered', 'burst', 'kept', 'drawn', 'usable_at', 'spare' }
local DRAW = { 'burst', 'is_metered', 'have', 'returned', 'need', 'spare', 'unit', 'reserve' }

local key, channel, own_id, resource = KEYS[1], ARGV[1], ARGV[2], ARGV[3]
local seq, limit, held = tonumber(ARGV[4]), tonumber(ARGV[5]), tonumber(ARGV[6])
local want, floor, seen = tonumber(ARGV[7]), tonumber(ARGV[8]), tonumber(ARGV[9])
local is_whole, is_elastic = resource == 'slots', resource == 'elastic'
local is_rate, asked = not (is_whole or is_elastic), {}
for place, name in ipairs(DRAW) do asked[name] = tonumber(ARGV[9 + place]) end
local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2]

local function join(numbers)
  for place, number in ipairs(numbers) do numbers[place] = string.format('%.17g', number) end
  return table.concat(numbers, ' ')
end

local function encode(names, values)
  local numbers = {}
  for place, name in ipairs(names) do numbers[place] = values[name] end
  return join(numbers)
end

local function decode(names, text)
  local values, next_word = {}, string.gmatch(text or '', '%S+')
  for _, name in ipairs(names) do values[name] = tonumber(next_word() or '') or 0 end
  return values
end

local stored = redis.call('HMGET', key, 'format', 'state')
if (tonumber(stored[1] or '') or 0) > FORMAT then
  return redis.error_reply('ERR a later release has stored format ' .. stored[1] .. '; upgrade')
end
local state = decode(STATE, stored[2])
local records, changed, notes, has_swept, has_found_dead = {}, {}, {}, false, false
local own_note, last_call = decode(NOTE, redis.call('HGET', key, 'n:' .. own_id)), state.last

local function record(id)
  if records[id] == nil then
    local text = redis.call('HGET', key, 'r:' .. id)
    records[id] = text and decode(RECORD, text)
  end
  return records[id]
end

-- What counts against the limit. A replica may be using either.
local function charged(r)
  return math.max(r.held, r.grant)
end

local function update(id, r, new_held, new_grant)
  state.total = state.total - charged(r) + math.max(new_held, new_grant)
  r.held, r.grant, changed[id] = new_held, new_grant, true
end

local function is_learning()
  return now < state.learning_until and not is_elastic
end

local function supply()
  if now < state.scarce_until then return SCARCE end
  return state.wanted > state.limit and CONTESTED or PLENTIFUL
end

-- Slots are shared max-min fairly. Rates follow demand, and what is left is spread evenly, less a
-- part for a newcomer.
local function fair_share(r)
  if is_whole then return math.min(r.want, math.floor(state.level)) end
  if state.wanted > state.limit then return r.want * state.limit / state.wanted end
  if r.want == 0 or is_learning() then return r.want end
  return r.want + (state.limit - state.wanted) / (state.replicas + 1)
end

local function place_in_line(line, ticket)
  return string.format('q%d:%.0f', line, ticket)
end

local function anyone_waits(line)
  return state['head' .. line] < state['tail' .. line]
end

local function line_up(id, r)
  local share, line = fair_share(r), 0
  if r.grant < share * 0.999999 then
    line = OWED
  elseif is_whole and r.grant == share and r.grant < r.want then
    line = r.line == 0 and EXTRA or r.line
  end
  if line ~= 0 and line ~= r.line then
    r.ticket = state['tail' .. line]
    state['tail' .. line] = r.ticket + 1
    redis.call('HSET', key, place_in_line(line, r.ticket), id)
  end
  r.line = line
end

local function hint(id, r)
  if id ~= own_id and r.is_hinted == 0 then
    r.is_hinted, changed[id] = 1, true
    redis.pcall('PUBLISH', channel .. id, key)
  end
end

-- The most that any replica gets, when all that want less get what they want.
local function water_level(wants, amount)
  table.sort(wants)
  for place, each in ipairs(wants) do
    local even = amount / (#wants - place + 1)
    if each > even then return even end
    amount = amount - each
  end
  return NONE
end

-- Forgets the replicas whose leases have ended, and works out the sums anew.
local function sweep()
  local all, wants = redis.call('HGETALL', key), {}
  for at = 1, #all, 2 do
    local id = string.match(all[at], '^r:(.+)')
    if id and not records[id] then records[id] = decode(RECORD, all[at + 1]) end
    id = string.match(all[at], '^n:(.+)')
    if id then
      notes[id] = decode(NOTE, all[at + 1])
      if notes[id].expires <= now then redis.call('HDEL', key, all[at]) end
    end
  end
  has_swept = true
  state.limit, state.total, state.wanted, state.replicas = NONE, 0, 0, 0
  state.head1, state.head2 = state.tail1, state.tail2
  for id, r in pairs(records) do
    if r and (r.expires <= now or r.expires > now + LEASE) then
      records[id], changed[id], has_found_dead = false, true, true
    elseif r then
      state.limit, state.replicas = math.min(state.limit, r.limit), state.replicas + 1
      state.total, state.wanted = state.total + charged(r), state.wanted + r.want
      if (is_elastic and r.held or r.want) > 0 then wants[#wants + 1] = r.want end
      if r.line ~= 0 then state['head' .. r.line] = math.min(state['head' .. r.line], r.ticket) end
    end
  end
  for at = 1, #all, 2 do
    local r = records[all[at + 1]]
    local is_live = r and all[at] == place_in_line(r.line, r.ticket)
    if string.match(all[at], '^q%d:') and not is_live then redis.call('HDEL', key, all[at]) end
  end
  if is_elastic and state.total > 0 then state.limit = state.total end
  state.level = water_level(wants, is_elastic and state.total or state.limit)
  if is_whole and state.level < 2 and #wants > 1 then state.scarce_until = now + SCARCE_FOR end
  state.sweep_at = now + state.replicas * SWEEP_PAUSE_PER_REPLICA
end

-- What the caller keeps of what it has. It gets more only by way of a line.
local function kept(r, granted)
  local others = state.total - charged(r)
  local has = math.max(granted, math.min(r.held, state.limit - others))
  local share = fair_share(r)
  if is_whole and has > share and r.want > share and others + share < state.limit then
    if r.turn_ends == 0 then r.turn_ends = now + (share == 0 and SHORT_TURN or LONG_TURN) end
    local is_its_turn = now < r.turn_ends or not anyone_waits(EXTRA)
    if is_its_turn and not anyone_waits(OWED) then return share + 1 end
  end
  r.turn_ends = 0
  return math.min(has, share)
end

local function free()
  local amount = state.limit - state.total
  return amount > state.limit * 1e-9 and amount or 0
end

-- Gives a replica that is in a line what it can have of what is free.
local function raise(id, r)
  local before, aim = r.grant, fair_share(r)
  if is_whole and before >= aim then aim = math.min(r.want, aim + 1) end
  update(id, r, r.held, math.max(before, math.min(aim, charged(r) + free())))
  r.line, r.turn_ends = 0, 0
  line_up(id, r)
  if r.grant > before * (is_whole and 1 or 1.05) then hint(id, r) end
end

local function hand_out(line)
  for _ = 1, MOST_HAND_OUTS do
    local ticket = state['head' .. line]
    if free() == 0 or not anyone_waits(line) then return end
    local id = redis.call('HGET', key, place_in_line(line, ticket))
    redis.call('HDEL', key, place_in_line(line, ticket))
    state['head' .. line] = ticket + 1
    local r = id and record(id)
    if r and r.line == line and r.ticket == ticket then raise(id, r) end
  end
end

-- Asks for what others wait for.
local function recall()
  for id, r in pairs(records) do
    if r and r.grant > 0 then
      local is_above = r.grant > fair_share(r) * (is_whole and 1 or 1.25)
      local is_wanted = anyone_waits(OWED) or (anyone_waits(EXTRA) and now >= r.turn_ends)
      if (is_above and is_wanted) or (is_whole and r.supply < supply()) then hint(id, r) end
    end
  end
end

local function exchange(own)
  local is_news = (want > own.grant and own.line == 0) or limit ~= own.limit
  local is_new_vote = is_elastic and held > 0 and own.held == 0
  if is_learning() then want = math.min(want, math.max(held, floor)) end
  state.wanted, state.limit = state.wanted - own.want + want, math.min(state.limit, limit)
  own.expires, own.seq, own.limit, own.want, own.is_hinted = now + LEASE, seq, limit, want, 0
  update(own_id, own, held, own.grant)
  local sweeps = now >= state.sweep_at or is_new_vote or (is_news and state.replicas <= MOST_SWEPT_AT_ONCE)
  if sweeps then sweep() end
  if not is_elastic then
    update(own_id, own, held, kept(own, own.grant))
    line_up(own_id, own)
    -- Where processes come and go, those ahead in the line have died too. The caller has not.
    if has_found_dead and own.line ~= 0 and free() > 0 then raise(own_id, own) end
    hand_out(OWED)
    hand_out(EXTRA)
    if sweeps then recall() end
  end
  own.supply = supply()
  if is_whole and own.grant > fair_share(own) and own.turn_ends == 0 then
    own.turn_ends = now + (fair_share(own) == 0 and SHORT_TURN or LONG_TURN)
  end
  if held == 0 and want == 0 then records[own_id], state.replicas = false, state.replicas - 1 end
end

-- The bucket as it is now. It earns what no replica earns by its share.
local function filled_bucket()
  local text = redis.call('HGET', key, 'bucket')
  local bucket = decode(BUCKET, text)
  if not text then
    bucket = { tokens = asked.burst, at = now, began = now, refill = limit, room = asked.burst }
  end
  local shares_end = math.max(bucket.at, math.min(now, last_call + LEASE))
  local earned = bucket.refill * (shares_end - bucket.at) + limit * math.max(0, now - shares_end)
  local room = now > shares_end and NONE or math.max(bucket.room, bucket.tokens)
  bucket.tokens, bucket.at = math.min(asked.burst, room, bucket.tokens + earned / 1e6), now
  if seen > 0 and (seen < bucket.began or seen > last_call) then
    bucket.tokens = math.min(bucket.tokens, asked.reserve)
  end
  return bucket
end

-- Works out what the bucket earns and may hold from now on. Every record must have been read.
local function tally(bucket)
  local flowing, kept, burst = 0, 0, asked.burst
  for id, r in pairs(records) do
    local note = id == own_id and own_note or notes[id]
    if r and not (note and note.is_metered > 0) then flowing = flowing + charged(r) end
    if r and note then kept, burst = kept + note.kept, math.min(burst, note.burst) end
  end
  bucket.refill, bucket.room = math.max(0, state.limit - flowing), math.max(1, burst - kept)
end

-- Tokens for the caller's waiting work, how long until they count, and how many more it may keep.
local function metered(own, bucket)
  local lack, drawn, wait = asked.need - asked.have, 0, 0
  if lack > 1e-9 then
    local batch = math.max(1, math.min(lack, asked.burst, math.floor(own.grant * BATCH_SECONDS)))
    wait = math.min(NONE / 1e4, math.max(0, batch - bucket.tokens) / math.max(bucket.refill, 1e-12) * 1e6)
    if wait <= HORIZON then
      drawn = math.min(lack, math.floor(math.max(bucket.tokens, batch)) - 1 + asked.unit)
    end
    if wait > 0 then return drawn, wait, 0 end
  end
  local has_spare = math.max(0, -lack)
  local part = (bucket.tokens - drawn + has_spare) / (2 * math.max(1, state.replicas))
  local spare = math.max(0, math.min(asked.spare, math.floor(part)))
  return drawn + math.max(0, spare - has_spare), 0, spare
end

local function draw(own, bucket)
  local drawn, wait, spare = 0, 0, 0
  bucket.tokens = math.min(asked.burst, bucket.tokens + asked.returned)
  own_note.is_metered, own_note.burst = asked.is_metered, asked.burst
  if has_swept then tally(bucket) end
  if own.want > 0 and asked.is_metered > 0 then
    drawn, wait, spare = metered(own, bucket)
  elseif own.want > 0 then
    spare = asked.burst * own.grant / state.limit
    drawn = math.max(0, math.min(bucket.tokens, math.max(asked.need, spare) - asked.have))
  end
  bucket.tokens = bucket.tokens - drawn
  own_note.drawn, own_note.usable_at, own_note.spare = drawn, now + wait, spare
  own_note.kept = math.max(spare, asked.have)
  if has_swept then tally(bucket) end
end

if not stored[2] or seen > state.last or now < state.last then
  -- It is new, or has forgotten calls.
  state.learning_until, state.sweep_at, state.scarce_until = now + LEASE, 0, 0
elseif state.total > 0 and now - state.last > SILENCE then
  -- Either all holders have died, or it has been out of their reach. Then they will call soon.
  state.learning_until, state.doubt_until = math.max(state.learning_until, now + RENEWAL), now + LEASE
end
state.last = now

local own = record(own_id)
if not own then
  own = decode(RECORD, '')
  records[own_id], state.replicas = own, state.replicas + 1
end
local had_forgotten = own.seq == 0 and own_note.seq == 0 and held > 0 and now - seen < LEASE
-- A caller that no longer has the rate only gives its share back.
local bucket = is_rate and asked.burst > 0 and filled_bucket()
if seq > math.max(own.seq, own_note.seq) then
  if held > 0 and own.expires < state.doubt_until then
    state.learning_until = math.max(state.learning_until, math.min(state.doubt_until, now + LEASE))
  end
  exchange(own)
  if bucket then draw(own, bucket) end
  if records[own_id] and bucket or not records[own_id] and seq > 1 then
    own_note.expires, own_note.seq = now + NOTE_KEPT_FOR, seq
    redis.call('HSET', key, 'n:' .. own_id, encode(NOTE, own_note))
  end
elseif own.seq == 0 then
  records[own_id], state.replicas = false, state.replicas - 1
end
if bucket then redis.call('HSET', key, 'bucket', encode(BUCKET, bucket)) end
if state.replicas == 0 then state.total, state.wanted, state.sweep_at = 0, 0, 0 end

for id in pairs(changed) do
  if records[id] then
    redis.call('HSET', key, 'r:' .. id, encode(RECORD, records[id]))
  else
    redis.call('HDEL', key, 'r:' .. id)
  end
end
redis.call('HSET', key, 'format', FORMAT, 'state', encode(STATE, state))
redis.call('EXPIRE', key, KEPT_FOR_SECONDS)

local level = state.level
if is_rate then
  -- A replica wants twice its arrivals, and more for a queue. So this far, asking for more gets more.
  local elasticity = math.max(1, 4 * state.limit / math.max(state.wanted, 1e-9))
  local is_open = is_learning() or state.wanted <= state.limit
  level = is_open and state.limit or math.min(state.limit, fair_share(own) * elasticity)
end
local turn_left = own.turn_ends > now and own.turn_ends - now or NONE
return join({ now, own.grant, state.limit, state.total, state.replicas, level, supply(),
  is_learning() and 1 or 0, turn_left, had_forgotten and 1 or 0, own_note.drawn,
  math.max(0, own_note.usable_at - now), own_note.spare, bucket and bucket.tokens or 0 })
