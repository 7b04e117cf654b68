-- KEYS: the ZSet, the hash. ARGV: count, lease, attempts.
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local count, most_attempts = tonumber(ARGV[1]), tonumber(ARGV[3])

local ended = redis.call('ZRANGEBYSCORE', KEYS[1], '1e14', 1e14 + now, 'WITHSCORES', 'LIMIT', '0', ARGV[1])
for i = 1, #ended, 2 do
  local id = ended[i]
  local records = redis.call('HMGET', KEYS[2], id, '~next:' .. id)
  local score = struct.unpack('I4', records[1]) >= most_attempts and 2e14 + now or ended[i + 1] - 1e14
  if records[2] then
    score = struct.unpack('d', records[2])
    redis.call('HSET', KEYS[2], id, '\0\0\0\0' .. '0000000000000000' .. records[2]:sub(9))
    redis.call('HDEL', KEYS[2], '~next:' .. id)
  end
  redis.call('ZADD', KEYS[1], score, id)
end

local due = redis.call('ZRANGEBYSCORE', KEYS[1], '-inf', now, 'WITHSCORES', 'LIMIT', '0', ARGV[1])
count = math.min(count, #due / 2)
if count == 0 then return {} end
local ids = {}
for i = 1, count do ids[i] = due[2 * i - 1] end
local old = redis.call('HMGET', KEYS[2], unpack(ids))

local lease_end = string.format('%d', 1e14 + now + ARGV[2])
local token = struct.pack('dd', time[1] * 1e6 + time[2], math.random())
local members, records, jobs = {}, {}, {}
for i, id in ipairs(ids) do
  local attempt, payload = struct.unpack('I4', old[i]) + 1, old[i]:sub(21)
  members[2 * i - 1], members[2 * i] = lease_end, id
  records[2 * i - 1], records[2 * i] = id, struct.pack('I4', attempt) .. token .. payload
  jobs[i] = { id, payload, token .. id, attempt, due[2 * i], KEYS[1] }
end
redis.call('ZADD', KEYS[1], unpack(members))
redis.call('HSET', KEYS[2], unpack(records))
return jobs
