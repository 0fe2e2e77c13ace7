# Reads `vigil --help` and each command's help, for man.awk, bash.awk and zsh.awk. POSIX awk.
#
#     awk -v vigil=PROGRAM -f help.awk -f man.awk
#
# It fills, for command c in 1..commands:
#   name[c], summary[c], usage[c]
#   lines[c], line[c, i]           the rest of the help
#   options[c]                     and for option o in 1..options[c]:
#   flag[c, o], argument[c, o], meaning[c, o]
#   head[c, i], tail[c, i]         where line i lists options: these, and what is said of them

function is_argument(word) {
    return word ~ /^[A-Z][][A-Z0-9_=|!.:]*$/ || word ~ /^[a-z0-9]+(\|[a-z0-9]+)+$/
}

function trim(text) {
    sub(/^ +/, "", text)
    sub(/ +$/, "", text)
    return text
}

# "  -o, --output FILE   where to write". An argument follows its flags after one space.
function read_options(c, i,    rest, word, first_alias, after_flag, o) {
    rest = line[c, i]
    first_alias = options[c] + 1
    while (match(rest, /^ +[^ ]+/)) {
        word = trim(substr(rest, 1, RLENGTH))
        if (word ~ /^--?[a-zA-Z]/) {
            if (after_flag != ",")
                first_alias = options[c] + 1
            after_flag = sub(/,$/, "", word) ? "," : "yes"
            flag[c, ++options[c]] = word
        } else if (after_flag && rest ~ /^ [^ ]/ && is_argument(word)) {
            for (o = first_alias; o <= options[c]; o++)
                argument[c, o] = word
            after_flag = ""
        } else if (!match(rest, /^ or [A-Z][^ ]*/)) {
            break
        }
        rest = substr(rest, RLENGTH + 1)
    }
    head[c, i] = trim(substr(line[c, i], 1, length(line[c, i]) - length(rest)))
    tail[c, i] = trim(rest)
}

function read_command(c,    command, text, i, first, o) {
    command = quoted_vigil " " name[c] " --help"
    command | getline usage[c]
    sub(/^Usage: /, "", usage[c])
    while ((command | getline text) > 0) {
        i = lines[c]
        if (text ~ /^   / && (c, i) in head) {
            tail[c, i] = trim(tail[c, i] " " trim(text))
        } else {
            line[c, i = ++lines[c]] = text
            first = options[c] + 1
            if (text ~ /^  --?[a-zA-Z]/)
                read_options(c, i)
        }
        for (o = first; o <= options[c]; o++)
            meaning[c, o] = tail[c, i]
    }
    close(command)
}

# The words that an option takes, if its argument is a|b or its meaning is "a, b or c (...)".
function choices(c, o,    text) {
    text = argument[c, o]
    if (text !~ /^[a-z]/) {
        text = meaning[c, o]
        gsub(/ \([^)]*\)/, "", text)
        if (text !~ /^[a-z-]+(, [a-z-]+)+ or [a-z-]+$/)
            return ""
    }
    gsub(/\||, | or /, " ", text)
    return text
}

# What a command's operands are: command, pid, folder, file or none.
function operands(c) {
    if (usage[c] ~ /COMMAND/)
        return "command"
    if (usage[c] ~ /PID/)
        return "pid"
    if (usage[c] ~ /PROFILE|FILE|OLD/)
        return "file"
    return usage[c] ~ /DIR/ ? "folder" : "none"
}

BEGIN {
    quoted_vigil = vigil
    gsub(/'/, "'\"'\"'", quoted_vigil)
    quoted_vigil = "'" quoted_vigil "'"
    (quoted_vigil " --version") | getline version
    (quoted_vigil " --help") | getline purpose
    while (((quoted_vigil " --help") | getline text) > 0) {
        if (is_listing && split(text, words, " ")) {
            name[++commands] = words[1]
            summary[commands] = trim(substr(trim(text), length(words[1]) + 1))
            read_command(commands)
        } else {
            is_listing = text == "Commands:"
        }
    }
    if (!commands) {
        print "help.awk: " vigil " --help lists no commands" > "/dev/stderr"
        exit 1
    }
}
