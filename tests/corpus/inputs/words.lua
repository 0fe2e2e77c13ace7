local counts, words = {}, {}
for line in io.lines(arg[1]) do
  for word in line:gmatch("%S+") do counts[word] = (counts[word] or 0) + 1 end
end
for word in pairs(counts) do words[#words + 1] = word end
table.sort(words)
for _, word in ipairs(words) do io.write(word, " ", counts[word], "\n") end
