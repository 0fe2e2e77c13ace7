"""The corpus. To add a program, add an entry that works for about half a second, and its package to
scripts/packages/corpus, or to test if it is quick. A server's goes in the list that ends -unpacked.

Commands and scripts run in a folder of their own. $IN has the files of inputs/ and words.txt.
Standard output, standard error, the status and the files named out* are compared.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Program:
    name: str
    command: str  # Vigil starts it, with no shell in between.
    busy_in: str  # a pattern for the functions, or stripped modules, that have a fifth of its time
    prepare: str = ""  # a script that makes its files; $PORT is filled in where they end in .in
    # A script that uses the server on $PORT, which then gets SIGTERM. Its output is compared in
    # place of the server's.
    client: str = ""
    package: str = ""  # It is unpacked at $PACKAGE.
    variables: str = ""
    noise: str = "(?!)"  # a pattern for what differs even between bare runs
    refuses_root: bool = False  # Root's Vigil starts it through setpriv.
    needs_namespaces: bool = False
    has_heap: bool = True
    needs_perf: bool = False  # Neither timers nor ptrace may sample it.
    called_by: str = ""  # a pattern for those stacks, root first and joined by semicolons
    is_quick: bool = False  # `make test` runs it too.


def build_words(compiler):
    return f"{compiler} -O1 -g -pthread $IN/words.c -o words"


SERVERS = [
    Program(
        "nginx",
        "$PACKAGE/usr/sbin/nginx -e stderr -p . -c nginx.conf",
        "^ngx_http_",
        package="nginx",
        prepare="cp $IN/nginx.conf.in .; head -c 100000 $IN/words.txt >page.txt",
        client='curl -sSf --compressed "http://127.0.0.1:$PORT/page.txt?[1-50]" | cksum',
        is_quick=True,
    ),
    Program(
        "postgres",
        "$PACKAGE/usr/lib/postgresql/15/bin/postgres -D data -h 127.0.0.1 -p $PORT -k '' -F",
        "^PortalRun$",
        package="postgresql-15",
        prepare="$PACKAGE/usr/lib/postgresql/15/bin/initdb -D data -U corpus --no-locale --no-sync",
        client="""export PGHOST=127.0.0.1 PGPORT=$PORT PGUSER=corpus PGDATABASE=postgres
                  until pg_isready -q; do sleep 0.05; done
                  psql -X -v ON_ERROR_STOP=1 -f $IN/orders.sql""",
        refuses_root=True,
    ),
    Program(
        "redis",
        "redis-server --bind 127.0.0.1 --port $PORT",
        "^aeMain$",
        client="""redis-benchmark -p $PORT -q -n 50000 -P 8 -c 4 -t incr,lpush >/dev/null
                  redis-cli -p $PORT eval "$(cat $IN/scores.lua)" 0
                  redis-cli -p $PORT bgsave
                  until [ -e dump.rdb ]; do sleep 0.05; done
                  redis-cli -p $PORT get counter:__rand_int__
                  redis-cli -p $PORT llen mylist""",
        is_quick=True,
    ),
    Program(
        "sshd",
        "$PACKAGE/usr/sbin/sshd -D -e -f sshd_config",
        r"^sshd\+",
        package="openssh-server",
        # It gets an account of its own, since nobody's is locked.
        variables="LD_PRELOAD=libnss_wrapper.so "
        "NSS_WRAPPER_PASSWD=$HOME/passwd NSS_WRAPPER_GROUP=$HOME/group",
        prepare="""echo "corpus:x:$UID:${GROUPS[0]}::$HOME:/bin/sh" >passwd
                   echo "corpus:x:${GROUPS[0]}:" >group
                   cp $IN/sshd_config.in .
                   for key in host user; do ssh-keygen -q -t ed25519 -N '' -f $key; done
                   echo "corpus $(cat host.pub)" >known""",
        client="""for n in {1..8}; do
                    sftp -q -F none -b - -P $PORT -i user -o HostKeyAlias=corpus \
                      -o UserKnownHostsFile=known 127.0.0.1 <<<"get $IN/words.txt out$n"
                  done""",
        refuses_root=True,  # As root it needs the account and the folder that installing makes.
    ),
]

SANDBOXES = [
    Program(
        "bubblewrap",
        "bwrap --unshare-all --ro-bind / / --tmpfs /run sort -k3n $IN/words.txt $IN/words.txt",
        r"^sort\+",
        needs_namespaces=True,
    ),
    Program(
        "chromium",
        "chromium --headless --disable-gpu --disable-quic --no-first-run --disable-sync "
        "--disable-background-networking --disable-component-update --no-proxy-server "
        "'--host-resolver-rules=MAP * ~NOTFOUND' --user-data-dir=browser "
        "--dump-dom file://$IN/page.html",
        r"^chromium\+",
        noise=r"(?m)^\[[\d:/.]+(ERROR|WARNING):.*\n+",
        refuses_root=True,
        needs_namespaces=True,
    ),
    Program(
        "fakeroot",
        "fakeroot sh -c 'chown -R 7:8 tree; tar -czf out.tgz --sort=name tree; stat -c %u tree'",
        r"^gzip\+",
        prepare="mkdir tree; split -n 100 $IN/words.txt tree/",
        is_quick=True,
    ),
    Program(
        "file",
        "file -k -f list",
        r"^magic_file$|^libmagic\.",
        prepare="ls -d /usr/bin/[a-f]* $IN/* >list",
        is_quick=True,
    ),
    Program(
        "man",
        "man -l manual.1.gz",
        r"^troff\+",
        prepare="""awk 'BEGIN { print ".TH WORDS 1" } NR % 40 == 1 { print ".SH", $1 }
                        NR <= 15000 { print }' $IN/words.txt | gzip >manual.1.gz""",
        is_quick=True,
    ),
    Program(
        "qemu",
        "qemu-x86_64 /usr/bin/python3 -S -c "
        "'import threading; threading.Thread(target=print, args=[7**999]).start()'",
        r"^qemu-x86_64\+",
    ),
]

# A tracer sees the agent's own calls and signals, so those stay out of what it prints.
CHECKERS = [
    Program(
        "asan",
        "./words $IN/words.txt 120000",
        "^count_words$",
        prepare=build_words("cc -fsanitize=address,undefined"),
        has_heap=False,
        needs_perf=True,
        is_quick=True,
    ),
    Program(
        "tsan",
        "setarch -R ./words $IN/words.txt 40000",
        "^count_words$",
        prepare=build_words("cc -fsanitize=thread"),
        has_heap=False,
        needs_perf=True,
    ),
    Program(
        "gdb",
        "gdb -batch -nx -x $IN/words.gdb --args ./words $IN/words.txt 300",
        r"^gdb\+",
        prepare="cc -g -pthread $IN/words.c -o words",
        noise=r"process \d+",
    ),
    Program(
        "strace",
        "strace -o out -e trace=read -e signal=none -P $IN/words.txt "
        "dd if=$IN/words.txt bs=256 status=none",
        r"^strace\+",
        is_quick=True,
    ),
    *(
        Program(
            tool,
            f"valgrind -q --tool={tool} --error-exitcode=9 ./words $IN/words.txt 1000",
            f"^vgPlain_|^{tool}-",
            prepare=build_words("cc"),
            has_heap=False,
        )
        for tool in ("memcheck", "helgrind", "drd")
    ),
]

RUNTIMES = [
    Program(
        "java",
        "java -cp . Words $IN/words.txt",
        r"^libjvm\.so\+|^JavaMain$|^Thread::call_run",
        prepare="javac -d . $IN/Words.java",
    ),
    Program(
        "java-named",
        "java -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit -XX:CompileCommand=quiet "
        "-XX:CompileCommand=dontinline,Calls::* -XX:CompileCommand=exclude,Calls::middle "
        "-cp . Calls",
        r"^long Calls\.inner\(long\)$",
        prepare="javac -d . $IN/Calls.java",
        called_by=r";StubRoutines[^;]*;(Interpreter|void Calls\.main[^;]*);"
        r"(Interpreter|long Calls\.outer\(long\));Interpreter;long Calls\.inner",
    ),
    Program(
        "java-deopt",
        "java -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit -XX:CompileCommand=quiet "
        "-Xbatch -XX:CompileCommand=dontinline,Discarded::* "
        "-XX:CompileCommand=compileonly,Discarded::inner -cp . Discarded",
        r"^long Discarded\.inner",
        prepare="javac -d . $IN/Discarded.java",
        called_by=r";StubRoutines[^;]*;Interpreter;long Discarded\.inner",
    ),
    Program(
        "luajit",
        "luajit $IN/words.lua $IN/words.txt",
        r"^lua_pcall$|^luajit",
    ),
    Program(
        "node",
        "node $IN/words.mjs $IN/words.txt",
        "^node::|^v8::",
        is_quick=True,
    ),
    Program(
        "perl",
        """perl -ane '$n{$_}++ for @F; END { print "$_ $n{$_}\\n" for sort keys %n }'
           $IN/words.txt""",
        "^perl_run$",
        is_quick=True,
    ),
    Program(
        "php",
        """php -r 'for ($i = 0; $i < 3; $i++) $n = array_count_values(preg_split("/\\s/",
           file_get_contents($argv[1]))); ksort($n, SORT_STRING); echo json_encode($n);'
           -d memory_limit=1G $IN/words.txt""",
        "^zend_execute$",
    ),
    Program("python", "python3 $IN/words.py $IN/words.txt", "^<module>", is_quick=True),
    Program(
        "ruby",
        "ruby -e 'puts Thread.new { ARGF.read.split.tally.sort.inspect }.value' $IN/words.txt",
        "^rb_vm_exec$",
    ),
]

COMPILERS = [
    Program("clang", "clang++ -O2 -c $IN/table.cc -o out.o", "^clang::", is_quick=True),
    Program(
        "go",
        "go build -gcflags=-N -o out.a go/parser",
        "^cmd/compile/",
        variables="GOPROXY=off GOTOOLCHAIN=local",
        has_heap=False,
        is_quick=True,
    ),
    Program(
        "make",
        "make -s -j2 -f $IN/words.mk",
        r"^toplev::main$|^cc1\+",
        is_quick=True,
    ),
    Program("rustc", "rustc -O $IN/words.rs --emit=obj -o out.o -C codegen-units=1", "^llvm::"),
]

TOOLS = [
    Program(
        "busybox",
        "$PACKAGE/bin/busybox bzip2 -c $IN/words.txt",
        r"^busybox\+",
        package="busybox-static",
        has_heap=False,
        is_quick=True,
    ),
    Program(
        "ffmpeg",
        "ffmpeg -nostdin -v error -f lavfi -i testsrc2=duration=2:size=640x360 "
        "-c:v libx264 -preset veryfast -threads 2 -f framemd5 -",
        "^libx264|^x264_",
    ),
    Program(
        "git",
        "sh -c 'git add . && git commit -qm words && git gc -q && git fsck && git ls-tree -r HEAD'",
        r"^git\+",
        prepare="""git init -q; git config user.name corpus; git config user.email corpus@invalid
                   split -n 40 $IN/words.txt""",
        is_quick=True,
    ),
    Program(
        "rsync",
        "rsync -z --compress-choice=zlib --no-whole-file $IN/words.txt out",
        r"^rsync\+",
        prepare="head -c 500000 $IN/words.txt >out",
    ),
    Program("sqlite3", "sqlite3 :memory: '.read $IN/orders.sql'", "^sqlite3_step$", is_quick=True),
    Program("xz", "xz -0 -T2 -c $IN/words.txt", "^liblzma|^lzma_", is_quick=True),
]

PROGRAMS = [*SERVERS, *SANDBOXES, *CHECKERS, *RUNTIMES, *COMPILERS, *TOOLS]
