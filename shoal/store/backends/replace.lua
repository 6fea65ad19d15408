#!lua flags=allow-oom
-- Renames the staged keys over a namespace's keys, and returns 1, or 0 if the caller no longer owns them.
-- KEYS holds the namespace's four keys, then the four staged keys. ARGV holds OWNER_KEY and its token.
local receipts, staged_values, staged_order, staged_index = KEYS[4], KEYS[5], KEYS[6], KEYS[7]
local owner_key, token = ARGV[1], ARGV[2]

if redis.call('ZSCORE', receipts, token) then return 1 end  -- a retry of a call that was already applied

if redis.call('HGET', staged_values, owner_key) ~= token
  or not redis.call('ZSCORE', staged_order, owner_key)
  or redis.call('HGET', staged_index, owner_key) ~= token then
  return 0
end

redis.call('HDEL', staged_values, owner_key)
redis.call('ZREM', staged_order, owner_key)
redis.call('HDEL', staged_index, owner_key)
for key_index = 1, 3 do
  redis.call('UNLINK', KEYS[key_index])  -- RENAME would free the old value synchronously, blocking all clients
  if redis.call('EXISTS', KEYS[key_index + 4]) == 1 then
    redis.call('RENAME', KEYS[key_index + 4], KEYS[key_index])
    redis.call('PERSIST', KEYS[key_index])
  end
end
redis.call('UNLINK', KEYS[8])

local latest_sequence = redis.call('ZRANGE', receipts, -1, -1, 'WITHSCORES')[2]
redis.call('ZADD', receipts, (latest_sequence or 0) + 1, token)
return 1
