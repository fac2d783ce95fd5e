package host

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"thingward/wot"
)

// MaxOutput is the most bytes that a command may print, on each of its two streams.
const MaxOutput = 64 << 10

var (
	errCancelled = errors.New("it was killed")
	errTooMuch   = fmt.Errorf("it was killed for printing more than %d bytes", MaxOutput)
)

// A process is a command with all that it starts: a group that none of them can leave.
type process struct {
	// orders takes the job, and report gives why it could not begin.
	orders, report *os.File
	stdout, stderr capture
	// life ends with the reason for a kill, which kill gives.
	life context.Context
	kill context.CancelCauseFunc
	// done is closed once ending is set.
	done   chan struct{}
	ending wot.Ending
}

// spawn starts a process that waits for its job.
func (b *Binding) spawn(order wot.Order, timeout time.Duration) (*process, error) {
	p := &process{done: make(chan struct{})}
	p.life, p.kill = context.WithCancelCause(context.Background())
	p.stdout.kill, p.stderr.kill = p.kill, p.kill
	if err := b.admit(order, p); err != nil {
		return nil, err
	}
	child, cut, err := p.start()
	if err != nil {
		b.forget(order.ID)
		b.reapers.Done()
		return nil, err
	}
	go func() {
		defer b.reapers.Done()
		defer close(p.done)
		defer time.AfterFunc(timeout, func() { p.kill(fmt.Errorf("it was killed at its time limit of %v", timeout)) }).Stop()
		defer context.AfterFunc(p.life, cut)()
		// Whatever the program leaves behind would hold its output open, so that goes first.
		for err := error(unix.EINTR); errors.Is(err, unix.EINTR); {
			err = unix.Waitid(unix.P_PID, child.Process.Pid, nil, unix.WEXITED|unix.WNOWAIT, nil)
		}
		cut()
		_ = child.Wait() // Its state says how it ended.
		p.conclude(child.ProcessState)
	}()
	return p, nil
}

func (b *Binding) admit(order wot.Order, p *process) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return errors.New("the daemon is shutting down")
	}
	if len(b.processes) >= MaxRunning && !order.Stop {
		return fmt.Errorf("%d commands are running already", MaxRunning)
	}
	b.processes[order.ID] = p
	b.reapers.Add(1)
	return nil
}

// start runs this program again as the launcher. cut kills its whole group.
func (p *process) start() (child *exec.Cmd, cut func(), err error) {
	orders, ours, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	defer orders.Close()
	report, theirs, err := os.Pipe()
	if err != nil {
		return nil, nil, errors.Join(err, ours.Close())
	}
	defer theirs.Close()
	p.orders, p.report = ours, report
	child = &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{launcherName}, Env: []string{}, Dir: "/",
		Stdin: orders, Stdout: &p.stdout, Stderr: &p.stderr, ExtraFiles: []*os.File{theirs},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if err = child.Start(); err == nil {
		if cut, err = lifeline(child.Process.Pid); err != nil {
			err = errors.Join(err, child.Process.Kill(), child.Wait())
		}
	}
	if err != nil {
		return nil, nil, errors.Join(err, ours.Close(), report.Close())
	}
	return child, cut, nil
}

// lifeline has Linux kill a process group when a pipe is closed: by cut, or by our
// own death, even under kill -9. Either end may close first, so both are armed.
func lifeline(group int) (cut func(), err error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return nil, err
	}
	cut = sync.OnceFunc(func() { _, _ = unix.Close(ends[0]), unix.Close(ends[1]) })
	for _, end := range ends {
		for _, setting := range [][2]int{{unix.F_SETOWN, -group}, {unix.F_SETSIG, int(unix.SIGKILL)}, {unix.F_SETFL, unix.O_ASYNC}} {
			if _, err := unix.FcntlInt(uintptr(end), setting[0], setting[1]); err != nil {
				cut()
				return nil, err
			}
		}
	}
	return cut, nil
}

// begin hands over the job, and waits until its program has taken the launcher's place.
func (p *process) begin(ctx context.Context, j job) error {
	defer p.report.Close()
	err := wot.Expired(ctx)
	if err == nil {
		err = json.NewEncoder(p.orders).Encode(j)
	}
	_ = p.orders.Close()
	if err != nil {
		p.kill(errCancelled)
		return fmt.Errorf("%w: %w", wot.ErrNotSent, err)
	}
	failure, err := io.ReadAll(p.report)
	if len(failure) > 0 {
		return fmt.Errorf("%w: %s", wot.ErrNotSent, failure)
	}
	return cmp.Or(err, ctx.Err())
}

func (p *process) conclude(state *os.ProcessState) {
	p.ending = wot.Ending{State: wot.ActionFailed, Detail: state.String(), Output: object{
		"exit_code": float64(state.ExitCode()), "stdout": p.stdout.text(), "stderr": p.stderr.text(),
	}}
	switch cause := context.Cause(p.life); {
	case state.Success() && !p.stdout.overflowed && !p.stderr.overflowed:
		p.ending.State, p.ending.Detail = wot.ActionCompleted, ""
	case errors.Is(cause, errCancelled):
		p.ending.State, p.ending.Detail = wot.ActionCancelled, ""
	case cause != nil:
		p.ending.Detail = cause.Error()
	}
}

// A capture keeps the start of one stream.
type capture struct {
	kept       []byte
	overflowed bool
	kill       context.CancelCauseFunc
}

func (c *capture) Write(data []byte) (int, error) {
	room := MaxOutput - len(c.kept)
	if c.kept = append(c.kept, data[:min(room, len(data))]...); len(data) > room {
		c.overflowed = true
		c.kill(errTooMuch)
	}
	return len(data), nil
}

func (c *capture) text() string { return strings.ToValidUTF8(string(c.kept), "\ufffd") }
