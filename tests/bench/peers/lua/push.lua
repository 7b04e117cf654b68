-- A queue on DQ's two keys, with its leases, receipts, attempts and deferred pushes.
-- A record is 4 bytes of attempts, a token of 16, and the payload.
-- KEYS: the ZSet, the hash. ARGV: id, delay and payload of each job.
local time = redis.call('TIME')
local now = time[1] * 1000 + math.ceil(time[2] / 1000)
local fresh = '\0\0\0\0' .. '0000000000000000'

local ids = {}
for i = 1, #ARGV, 3 do ids[#ids + 1] = ARGV[i] end
local scores = redis.call('ZMSCORE', KEYS[1], unpack(ids))

local members, records, outcomes = {}, {}, {}
for i, id in ipairs(ids) do
  local due, score, field = now + ARGV[3 * i - 1], tonumber(scores[i]), #records
  if score and score > 1e14 + now and score < 2e14 then
    records[field + 1], records[field + 2] = '~next:' .. id, struct.pack('d', due) .. ARGV[3 * i]
    outcomes[i] = 'deferred'
  else
    local member = #members
    members[member + 1], members[member + 2] = due, id
    records[field + 1], records[field + 2] = id, fresh .. ARGV[3 * i]
    outcomes[i] = score and 'replaced' or 'created'
  end
end
if #members > 0 then redis.call('ZADD', KEYS[1], unpack(members)) end
redis.call('HSET', KEYS[2], unpack(records))
return outcomes
