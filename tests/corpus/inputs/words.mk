LEVELS = 0 1 2 3 s g

all: $(LEVELS:%=out%)

out%: $(IN)/words.c
	cc -O$* -pthread $< -o $@
	./$@ $(IN)/words.txt 10000 >$@.txt
