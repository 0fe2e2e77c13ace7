# Prints vigil.1 from what help.awk has read.

function roff(text,    out, i, character) {
    out = text ~ /^[.']/ ? "\\&" : ""
    for (i = 1; i <= length(text); i++) {
        character = substr(text, i, 1)
        out = out (character in escapes ? escapes[character] : character)
    }
    return out
}

function print_command(c,    i, text, is_example, needs_paragraph) {
    print ".SS " roff(usage[c])
    for (i = 1; i <= lines[c]; i++) {
        text = line[c, i]
        if (is_example && text !~ /^  /) {
            print ".EE\n.RE"
            is_example = 0
        }
        if ((c, i) in head) {
            print ".TP\n\\fB" roff(head[c, i]) "\\fR\n" roff(tail[c, i])
            needs_paragraph = 1
        } else if (text == "") {
            needs_paragraph = i > 1
        } else if (text ~ /^  /) {
            if (!is_example)
                print ".RS\n.EX"
            print roff(substr(text, 3))
            is_example = 1
        } else {
            print (needs_paragraph ? ".PP\n" : "") roff(text)
            needs_paragraph = 0
        }
    }
    if (is_example)
        print ".EE\n.RE"
}

BEGIN {
    escapes["\\"] = "\\e"
    escapes["-"] = "\\-"
    escapes["'"] = "\\(aq"
    escapes["`"] = "\\(ga"
    escapes["~"] = "\\(ti"
    escapes["^"] = "\\(ha"
    print ".TH VIGIL 1 \"\" \"" version "\" \"User Commands\"\n.nh\n.ad l"
    print ".SH NAME\nvigil \\- profile native Linux programs"
    print ".SH SYNOPSIS\n.nf"
    for (c = 1; c <= commands; c++)
        print roff(usage[c])
    print "vigil \\-\\-version\n.fi"
    print ".SH DESCRIPTION\n" roff(purpose)
    for (c = 1; c <= commands; c++)
        print ".TP\n.B " name[c] "\n" roff(summary[c])
    print ".SH COMMANDS"
    for (c = 1; c <= commands; c++)
        print_command(c)
    print ".SH SEE ALSO"
    print "The full manual is in\n.IR share/doc/vigil ,\nand the library's contract in"
    print ".IR include/vigil.h ,\nboth under the prefix in which Vigil is installed."
}
