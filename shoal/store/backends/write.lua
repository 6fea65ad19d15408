-- Applies one WriteBatch, and returns 1, or 0 on a conflict. redis.py describes the four KEYS.
-- Redis does not roll back a script, so every check precedes the first change.
-- ARGV holds the MessagePack of `build_write_plan`, the values of `plan.put`, and the log entry, if any.
-- Lua can unpack 8,000 values at most, so the plan's long lists are split into batches.
local values, order, index, receipts = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local plan = cmsgpack.unpack(ARGV[1])

local function has_any_value(list)
  for _, value in ipairs(list) do
    if value then return true end
  end
  return false
end

if redis.call('ZSCORE', receipts, plan.token) then return 1 end  -- a retry of an applied write

for _, key in ipairs(plan.absent) do
  if redis.call('HEXISTS', values, key) == 1 then return 0 end
end
for _, key in ipairs(plan.present) do
  if redis.call('HEXISTS', values, key) == 0 then return 0 end
end
for key, prefix in pairs(plan.prefixes) do
  local value = redis.call('HGET', values, key)
  if not value or string.sub(value, 1, #prefix) ~= prefix then return 0 end
end
for _, batch in ipairs(plan.absent_fingerprints) do
  if has_any_value(redis.call('HMGET', index, unpack(batch))) then return 0 end
end

local function put_value(key, value)
  redis.call('HSET', values, key, value)
  redis.call('ZADD', order, 0, key)
end

if plan.has_log_entry then
  local last_log_key = redis.call('ZRANGE', order, '(log0', '[log/', 'BYLEX', 'REV', 'LIMIT', 0, 1)[1]
  local position = last_log_key and tonumber(string.match(last_log_key, '%d+')) or 0
  put_value(string.format('log/%016.0f/%s', position + 1, plan.token), ARGV[#ARGV])
end
for _, batch in ipairs(plan.delete) do
  redis.call('HDEL', values, unpack(batch))
  redis.call('ZREM', order, unpack(batch))
end
for key_index, key in ipairs(plan.put) do put_value(key, ARGV[key_index + 1]) end
for _, batch in ipairs(plan.index_deletes) do redis.call('HDEL', index, unpack(batch)) end
for _, batch in ipairs(plan.index_inserts) do redis.call('HSET', index, unpack(batch)) end

local latest_sequence = redis.call('ZRANGE', receipts, -1, -1, 'WITHSCORES')[2]
redis.call('ZADD', receipts, (latest_sequence or 0) + 1, plan.token)
redis.call('ZREMRANGEBYRANK', receipts, 0, -plan.max_receipts - 1)
return 1
