local values, expiries, id = KEYS[1], KEYS[2], ARGV[1]
return tonumber(redis.call('ZSCORE', expiries, id) or 0) > now and redis.call('HGET', values, id)
