# Stops at each word. Thread ids and addresses stay out of the output.
set print thread-events off
set print address off
break main
run
dprintf add_word,"%ld %s\n", total, word
break tdestroy
commands
  silent
end
continue
print distinct
delete
continue
print $_exitcode
