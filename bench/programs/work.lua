-- Fills Redis with each kind of value, then overwrites, grows and deletes them.
local count = tonumber(ARGV[1])
local total = 0
for i = 1, count do
  local key = i * 7919 % count
  redis.call('set', 'string:' .. key % (count / 2), string.rep('v', 10 + i * 31 % 400))
  redis.call('hset', 'hash:' .. key % 500, 'field' .. i, i)
  redis.call('zadd', 'scores:' .. key % 50, key, 'member' .. i)
  redis.call('rpush', 'list:' .. key % 100, 'item' .. i)
  total = total + redis.call('append', 'log:' .. key % 1000, 'entry ' .. i)
  if i % 3 == 0 then total = total + redis.call('del', 'string:' .. i % (count / 2)) end
end
return total
