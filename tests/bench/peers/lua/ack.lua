-- KEYS: the ZSet, the hash. ARGV: receipts.
local fields = {}
for i, receipt in ipairs(ARGV) do
  local id = receipt:sub(17)
  fields[2 * i - 1], fields[2 * i] = id, '~next:' .. id
end
local records = redis.call('HMGET', KEYS[2], unpack(fields))

local done, settled = {}, {}
for i, receipt in ipairs(ARGV) do
  local id, record, next_run = fields[2 * i - 1], records[2 * i - 1], records[2 * i]
  settled[i] = record and record:sub(5, 20) == receipt:sub(1, 16) and 1 or 0
  if settled[i] == 1 and next_run then
    redis.call('ZADD', KEYS[1], struct.unpack('d', next_run), id)
    redis.call('HSET', KEYS[2], id, '\0\0\0\0' .. '0000000000000000' .. next_run:sub(9))
    redis.call('HDEL', KEYS[2], fields[2 * i])
  elseif settled[i] == 1 then
    done[#done + 1] = id
  end
end
if #done > 0 then
  redis.call('ZREM', KEYS[1], unpack(done))
  redis.call('HDEL', KEYS[2], unpack(done))
end
return settled
