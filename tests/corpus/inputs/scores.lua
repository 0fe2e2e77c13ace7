for n = 1, 50000 do redis.call("zincrby", "scores", n % 7, n * n % 9973) end
return redis.call("zrange", "scores", -5, -1, "withscores")
