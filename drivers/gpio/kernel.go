package gpio

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/warthog618/go-gpiocdev/uapi"
	"golang.org/x/sys/unix"
	"periph.io/x/conn/v3/gpio"
	"periph.io/x/conn/v3/physic"
)

const (
	// maxEdges is the most that the kernel will keep for a request.
	maxEdges = 1024
	// chipCheck is how often a quiet line's chip is asked whether it is still there.
	// The kernel may wake nobody when one is unplugged, and its button would stay "not pressed".
	chipCheck = 2 * time.Second
)

// errChipGone is the kernel's answer, before it does anything, to each call on the line of
// an unplugged chip.
const errChipGone = unix.ENODEV

var errEdgesLost = errors.New("edges came faster than they could be read, and some were lost")

// kernelBoard is the machine's own pins.
type kernelBoard struct{ pwmFolder string }

func (b kernelBoard) output(r request) (outputPin, error) {
	if r.isPWM() {
		return openPWM(b.pwmFolder, r)
	}
	return openLines(r)
}

func (kernelBoard) input(r request) (inputPin, error) { return openLines(r) }

// A kernelPin is a request on the GPIO character device. It is read through Go's
// poller, since gpiocdev's own watcher takes a thread for each request and spins
// when a chip is unplugged.
type kernelPin struct {
	identity
	file   *os.File
	raw    syscall.RawConn
	mask   uapi.LineBitmap
	counts [2]uint32
	buffer []byte
}

func openLines(r request) (*kernelPin, error) {
	lines, err := locate(r.place)
	if err != nil {
		return nil, err
	}
	chip, err := openChip(lines[0].Chip)
	if err != nil {
		return nil, err
	}
	defer chip.Close()

	// An output that is given no value starts inactive, in the same step that makes it an output.
	ask := uapi.LineRequest{Lines: uint32(len(lines)), Config: uapi.LineConfig{Flags: r.flags()}}
	if !r.output {
		ask.EventBufferSize = maxEdges
	}
	copy(ask.Consumer[:len(ask.Consumer)-1], r.consumer())
	for i, line := range lines {
		if line.Used {
			return nil, line.busy()
		}
		ask.Offsets[i] = uint32(line.Offset)
	}
	if err := uapi.GetLine(chip.Fd(), &ask); err != nil {
		return nil, fmt.Errorf("the kernel refused line %s: %w", r.place, err)
	}
	p := &kernelPin{identity: identity{r, lines[0].Offset}, mask: uapi.NewLineBitMask(len(lines))}
	err = unix.SetNonblock(int(ask.Fd), true)
	p.file = os.NewFile(uintptr(ask.Fd), r.String())
	if err == nil {
		p.raw, err = p.file.SyscallConn()
	}
	if err != nil {
		return nil, errors.Join(err, p.Halt())
	}
	return p, nil
}

func (r request) flags() uapi.LineFlag {
	flags := uapi.LineFlagInput | uapi.LineFlagEdgeBoth
	if r.output {
		flags = uapi.LineFlagOutput | map[drive]uapi.LineFlag{openDrain: uapi.LineFlagOpenDrain, openSource: uapi.LineFlagOpenSource}[r.drive]
	}
	if r.activeLow {
		flags |= uapi.LineFlagActiveLow
	}
	return flags | map[gpio.Pull]uapi.LineFlag{
		gpio.PullUp: uapi.LineFlagBiasPullUp, gpio.PullDown: uapi.LineFlagBiasPullDown, gpio.Float: uapi.LineFlagBiasDisabled,
	}[r.bias]
}

func (p *kernelPin) Halt() error { return p.file.Close() }

func (p *kernelPin) control(call func(fd uintptr) error) (err error) {
	if closed := p.raw.Control(func(fd uintptr) { err = call(fd) }); closed != nil {
		return closed
	}
	return err
}

func (p *kernelPin) Out(level gpio.Level) error {
	return p.control(func(fd uintptr) error {
		return uapi.SetLineValues(fd, uapi.LineValues{Mask: 1, Bits: uapi.LineBitmap(numeric(level))})
	})
}

func (p *kernelPin) PWM(gpio.Duty, physic.Frequency) error { return errors.ErrUnsupported }

func (p *kernelPin) levels() (byte, error) {
	values := uapi.LineValues{Mask: p.mask}
	err := p.control(func(fd uintptr) error { return uapi.GetLineValues(fd, &values) })
	return byte(values.Bits), err
}

func (p *kernelPin) level() (float64, error) {
	levels, err := p.levels()
	return float64(levels), err
}

var eventSize = binary.Size(uapi.LineEvent{})

// epoch makes all pins check their chips in the same wake-up.
var epoch = time.Now()

func nextChipCheck() time.Time { return epoch.Add(time.Since(epoch).Truncate(chipCheck) + chipCheck) }

func (p *kernelPin) edges(until time.Time) ([]edge, error) {
	if !until.IsZero() {
		return p.edgesBy(until)
	}
	for {
		edges, err := p.edgesBy(nextChipCheck())
		if len(edges) == 0 && err == nil {
			_, err = p.levels()
		}
		if len(edges) > 0 || err != nil {
			return edges, err
		}
	}
}

func (p *kernelPin) edgesBy(until time.Time) ([]edge, error) {
	if p.buffer == nil {
		p.buffer = make([]byte, 64*eventSize)
	}
	if err := p.file.SetReadDeadline(until); err != nil {
		return nil, err
	}
	n, err := p.file.Read(p.buffer)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		// If we were held up, the deadline may have passed with edges waiting.
		err = p.control(func(fd uintptr) (err error) {
			n, err = unix.Read(int(fd), p.buffer)
			return err
		})
		if errors.Is(err, unix.EAGAIN) {
			return nil, nil
		}
	}
	if err != nil {
		return nil, err
	}
	return p.decode(p.buffer[:n])
}

func (p *kernelPin) decode(data []byte) ([]edge, error) {
	events := make([]uapi.LineEvent, len(data)/eventSize)
	if _, err := binary.Decode(data, binary.NativeEndian, events); err != nil {
		return nil, err
	}
	// The kernel stamps edges with the clock that Go's monotonic readings use.
	var clock unix.Timespec
	now := time.Now()
	if err := unix.ClockGettime(unix.CLOCK_MONOTONIC, &clock); err != nil {
		return nil, err
	}
	edges := make([]edge, len(events))
	for i, event := range events {
		age := time.Duration(clock.Nano() - int64(event.Timestamp))
		edges[i] = edge{bit: 1, active: event.ID == uapi.LineEventRisingEdge, at: now.Add(-age)}
		if int(event.Offset) != p.offset {
			edges[i].bit = 2
		}
		// Each line is counted by itself, as two lines' handlers may overtake each other.
		count := &p.counts[edges[i].bit-1]
		if *count++; event.LineSeqno != *count {
			return nil, errEdgesLost
		}
	}
	return edges, nil
}
