# Prints _vigil, the zsh completion, from what help.awk has read.

# For the inside of single quotes, and of a description in a specification for _arguments.
function escaped(text) {
    gsub(/\[|\]|:|\\/, "\\\\&", text)
    gsub(/'/, "'\"'\"'", text)
    return text
}

function specification(c, o,    action) {
    if (!argument[c, o])
        return "*" flag[c, o] "[" escaped(meaning[c, o]) "]"
    action = argument[c, o] == "DIR" ? "_files -/" : argument[c, o] == "FILE" ? "_files" : " "
    return "*" flag[c, o] (flag[c, o] ~ /^--/ ? "=" : "+") "[" escaped(meaning[c, o]) "]:" \
           escaped(argument[c, o]) ":" (choices(c, o) ? "(" choices(c, o) ")" : action)
}

BEGIN {
    rest["command"] = "'(-)1:command:_command_names -e' '*::arguments:_normal'"
    rest["pid"] = "'1:process:_pids'"
    rest["file"] = "'*:profile:_files'"
    rest["folder"] = "'1:folder:_files -/'"
    print "#compdef vigil\n# zsh completion for " version ", made from its --help.\n"
    print "local -a vigil_commands=("
    for (c = 1; c <= commands; c++)
        print "  '" name[c] ":" escaped(summary[c]) "'"
    print ")\n"
    print "if ((CURRENT == 2)) && [[ $PREFIX == -* ]]; then"
    print "  compadd -- --help --version\n  return"
    print "elif ((CURRENT == 2)) || [[ $words[2] == help ]]; then"
    print "  _describe command vigil_commands\n  return\nfi"
    print "shift words\n((CURRENT--))\ncase $words[1] in"
    for (c = 1; c <= commands; c++) {
        print "  " name[c] ")\n    _arguments -S \\"
        for (o = 1; o <= options[c]; o++)
            print "      '" specification(c, o) "' \\"
        print "      '--help[show the options and examples]' " rest[operands(c)] "\n    ;;"
    }
    print "esac"
}
