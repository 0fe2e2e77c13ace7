package vigil

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unsafe"
)

const (
	longestWait       = 3 * time.Second
	longestStart      = 30 * time.Second
	longestStop       = 5 * time.Minute
	longestName       = 255
	mostAncestors     = 64
	restartedVariable = "VIGIL_GO_RESTARTED"
)

// A recorder is a connection to one. docs/go.md in Vigil's repository gives the protocol.
type recorder struct {
	socket                 int
	isOwn, hasHeap, isLost bool
	buffer                 [longestName + 80]byte // so that a marker allocates nothing
}

func monotonicTime() int64 {
	const monotonicClock = 1
	var now syscall.Timespec
	syscall.RawSyscall(syscall.SYS_CLOCK_GETTIME, monotonicClock, uintptr(unsafe.Pointer(&now)), 0)
	return now.Nano()
}

func newRecorder(socket int) *recorder {
	patience := syscall.NsecToTimeval(int64(time.Second))
	syscall.SetsockoptTimeval(socket, syscall.SOL_SOCKET, syscall.SO_SNDTIMEO, &patience)
	syscall.SetsockoptTimeval(socket, syscall.SOL_SOCKET, syscall.SO_RCVTIMEO, &patience)
	return &recorder{socket: socket}
}

// try repeats a call that was interrupted or timed out. Any failure loses the recorder.
func (r *recorder) try(patience time.Duration, call func() error) {
	for deadline := monotonicTime() + int64(patience); !r.isLost; {
		err := call()
		if err == nil {
			return
		}
		r.isLost = err != syscall.EINTR && err != syscall.EAGAIN || monotonicTime() > deadline
	}
}

func (r *recorder) send(message []byte) {
	r.try(longestWait, func() error {
		return syscall.Sendmsg(r.socket, message, nil, nil, syscall.MSG_NOSIGNAL)
	})
}

// The answer is valid until the next message.
func (r *recorder) receive(patience time.Duration) []byte {
	size := 0
	r.try(patience, func() (err error) {
		size, err = syscall.Read(r.socket, r.buffer[:])
		return err
	})
	if size <= 0 {
		r.isLost = true
		return nil
	}
	return r.buffer[:size]
}

func (r *recorder) ask(question string, patience time.Duration) []byte {
	r.send(append(r.buffer[:0], question...))
	return r.receive(patience)
}

// greet returns nil, and closes the connection, if there is no answer.
func (r *recorder) greet(patience time.Duration) *recorder {
	r.hasHeap = bytes.Contains(r.ask("hello", patience), []byte(" heap"))
	if r.isLost {
		r.close()
		return nil
	}
	return r
}

func (r *recorder) mark(at moment, name string) {
	if len(name) > longestName {
		name = strings.ToValidUTF8(name[:longestName], "")
	}
	message := strconv.AppendInt(append(r.buffer[:0], "phase "...), at.time, 10)
	message = strconv.AppendUint(append(message, ' '), at.objects, 10)
	message = strconv.AppendUint(append(message, ' '), at.bytes, 10)
	r.send(append(append(message, ' '), name...))
}

func (r *recorder) sync() { r.ask("sync", longestWait) }

func (r *recorder) stop() {
	r.ask("stop", longestStop)
	r.close()
}

func (r *recorder) close() {
	if r.socket >= 0 {
		syscall.Close(r.socket)
	}
	r.socket, r.isLost = -1, true
}

func parentOf(pid int) int {
	text, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	fields := strings.Fields(string(text[bytes.LastIndexByte(text, ')')+1:]))
	if len(fields) < 2 {
		return 0
	}
	parent, _ := strconv.Atoi(fields[1])
	return parent
}

// Anyone can take the socket's name, so whoever has it must have rights over this process anyway.
func connect(ancestor int) *recorder {
	const kind = syscall.SOCK_SEQPACKET | syscall.SOCK_CLOEXEC
	socket, err := syscall.Socket(syscall.AF_UNIX, kind, 0)
	if err != nil {
		return nil
	}
	r := newRecorder(socket)
	r.try(0, func() error {
		return syscall.Connect(socket, &syscall.SockaddrUnix{Name: "@vigil-phases-" + strconv.Itoa(ancestor)})
	})
	peer, err := syscall.GetsockoptUcred(socket, syscall.SOL_SOCKET, syscall.SO_PEERCRED)
	if err != nil || int(peer.Pid) != ancestor && peer.Uid != 0 && int(peer.Uid) != os.Getuid() {
		r.isLost = true
	}
	return r.greet(longestWait)
}

// join finds a recorder of this process, or also of one of its ancestors.
func join(withAncestors bool) *recorder {
	for pid, tries := os.Getpid(), 0; pid > 0 && tries < mostAncestors; pid, tries = parentOf(pid), tries+1 {
		if r := connect(pid); r != nil || !withAncestors {
			return r
		}
	}
	return nil
}

func restartUnderVigil(vigil string, options []string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if os.Getenv(restartedVariable) == self {
		return errors.New("`vigil run` cannot be reached")
	}
	arguments := append(append([]string{"vigil", "run"}, options...), "--", self)
	return syscall.Exec(vigil, append(arguments, os.Args[1:]...), append(os.Environ(), restartedVariable+"="+self))
}

// A recorder that fails has said why, so the result may be two nils.
func launch(options []string) (*recorder, error) {
	vigil, err := exec.LookPath("vigil")
	if err != nil {
		return nil, errors.New("there is no vigil on the PATH")
	}
	for _, option := range options {
		if strings.HasPrefix(option, "--gpu") {
			return nil, restartUnderVigil(vigil, options)
		}
	}
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_SEQPACKET|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("socketpair: %w", err)
	}
	r, theirs := newRecorder(ends[0]), os.NewFile(uintptr(ends[1]), "recorder")
	// The command leaves an orphan behind, so the program has no child to reap. Ctrl-C is not for it.
	command := exec.Command(vigil, append([]string{"package-recorder", strconv.Itoa(os.Getpid())}, options...)...)
	command.Stderr, command.ExtraFiles = os.Stderr, []*os.File{theirs}
	command.Env = append(os.Environ(), "LD_PRELOAD=")
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	err = command.Start()
	theirs.Close()
	if err != nil {
		r.close()
		return nil, err
	}
	pid, _ := strconv.Atoi(string(r.receive(longestStart)))
	if r.isLost {
		command.Process.Kill()
	} else {
		// Where Yama lets only ancestors look at a process. It fails harmlessly without Yama.
		syscall.RawSyscall(syscall.SYS_PRCTL, syscall.PR_SET_PTRACER, uintptr(pid), 0)
	}
	command.Wait()
	r.isOwn = true
	return r.greet(longestStart), nil
}
