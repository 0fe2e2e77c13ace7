# Prints the tables of the bash completion from what help.awk has read; completion.bash follows.

function values(c, o) {
    if (choices(c, o))
        return "words " choices(c, o)
    return argument[c, o] == "DIR" ? "folder" : argument[c, o] == "FILE" ? "file" : "none"
}

BEGIN {
    print "# bash completion for " version ", made from its --help.\n"
    print "# With no argument, the commands. With a command, the kind of its operands and its flags."
    print "# With a flag too, the kind of its value; nothing if it takes none."
    print "_vigil_table() {\n  case \"$*\" in"
    for (c = 1; c <= commands; c++) {
        all = all " " name[c]
        flags = ""
        for (o = 1; o <= options[c]; o++) {
            flags = flags " " flag[c, o]
            if (argument[c, o])
                print "    '" name[c] " " flag[c, o] "') echo '" values(c, o) "' ;;"
        }
        print "    '" name[c] "') echo '" operands(c) flags " --help' ;;"
    }
    print "    '') echo '" trim(all) "' ;;\n  esac\n}\n"
    while ((getline text < (folder "/completion.bash")) > 0)
        print text
}
