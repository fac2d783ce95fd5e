package gpio

import (
	"errors"
	"fmt"
	"math"
	"os"
	"sync"
	"time"

	"periph.io/x/conn/v3/gpio"
	"periph.io/x/conn/v3/physic"

	"thingward/wot/chans"
)

// A VirtualChip stands in for every chip, and has every line. Its methods are the
// world outside: they name a line as its href does, such as "gpiochip0/17" or
// "GPIO17". Levels are logical, so a line is inactive at first and a pressed
// button is active, however the href says that it is wired.
type VirtualChip struct {
	mu      sync.Mutex
	levels  map[string]float64
	holders map[string]*virtualPin
	onWrite func(line string, level float64)
	absent  bool
}

// NewVirtual returns a binding that touches no hardware, and the chip behind it.
func NewVirtual() (*Binding, *VirtualChip) {
	chip := &VirtualChip{levels: map[string]float64{}, holders: map[string]*virtualPin{}}
	return &Binding{board: chip}, chip
}

// Level returns 1 for an active line, 0 for an inactive one, or a PWM channel's duty cycle.
func (c *VirtualChip) Level(line string) float64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.levels[line]
}

// Active reports whether a line's level is above 0.
func (c *VirtualChip) Active(line string) bool { return c.Level(line) > 0 }

// Set makes an input active or inactive. It has no effect on an output.
func (c *VirtualChip) Set(line string, active bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	p, level := c.holders[line], numeric(gpio.Level(active))
	if c.levels[line] == level || p != nil && p.output {
		return
	}
	c.levels[line] = level
	if p == nil {
		return
	}
	e := edge{bit: 1, active: active, at: time.Now()}
	if line != p.keys[0] {
		e.bit = 2
	}
	if len(p.queue) < maxEdges {
		p.queue = append(p.queue, e)
	} else if p.problem == nil {
		p.problem = errEdgesLost
	}
	chans.Signal(p.ready)
}

// OnWrite has each level that is written to an output from now on passed to note, in
// order. note must not call the chip.
func (c *VirtualChip) OnWrite(note func(line string, level float64)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.onWrite = note
}

// Unplug takes the chip away. Lines that are held fail for good, and must be claimed anew.
func (c *VirtualChip) Unplug() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.absent = true
	for _, p := range c.holders {
		p.problem = errChipGone
		chans.Signal(p.ready)
	}
}

// Plug undoes Unplug.
func (c *VirtualChip) Plug() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.absent = false
}

// Press presses a button and lets go, each for as long as debouncing takes.
func (c *VirtualChip) Press(line string) {
	pause := defaultDebounce
	c.mu.Lock()
	if p := c.holders[line]; p != nil {
		pause = p.debounce
	}
	c.mu.Unlock()
	for _, active := range []bool{true, false} {
		c.Set(line, active)
		time.Sleep(pause + time.Millisecond)
	}
}

// Turn moves an encoder on lines a and b through whole cycles of four edges: up if
// cycles is positive, else down.
func (c *VirtualChip) Turn(a, b string, cycles int) {
	if cycles < 0 {
		a, b, cycles = b, a, -cycles
	}
	for range 4 * cycles {
		if activeA, activeB := c.Active(a), c.Active(b); activeA == activeB {
			c.Set(a, !activeA)
		} else {
			c.Set(b, !activeB)
		}
	}
}

func (c *VirtualChip) output(r request) (outputPin, error) { return c.open(r) }
func (c *VirtualChip) input(r request) (inputPin, error)   { return c.open(r) }

func (c *VirtualChip) open(r request) (*virtualPin, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.absent {
		return nil, errChipGone
	}
	offset, _ := numberAfter("", r.line)
	p := &virtualPin{identity: identity{r, offset}, board: c, ready: make(chan struct{}, 1)}
	for _, name := range r.lines() {
		key := place{chip: r.chip, line: name}.String()
		if holder := c.holders[key]; holder != nil {
			return nil, fmt.Errorf("line %s is held by %s", key, holder.consumer())
		}
		p.keys = append(p.keys, key)
	}
	for _, key := range p.keys {
		c.holders[key] = p
		if r.output {
			c.levels[key] = 0
		}
	}
	return p, nil
}

type virtualPin struct {
	identity
	board *VirtualChip
	keys  []string
	ready chan struct{}

	// The chip's lock guards these.
	queue   []edge
	problem error
	halted  bool
}

// Halt leaves an output's level as it is, as many chips do.
func (p *virtualPin) Halt() error {
	p.board.mu.Lock()
	defer p.board.mu.Unlock()
	if !p.halted {
		p.halted = true
		for _, key := range p.keys {
			delete(p.board.holders, key)
		}
		chans.Signal(p.ready)
	}
	return nil
}

func (p *virtualPin) Out(level gpio.Level) error { return p.store(numeric(level)) }

func (p *virtualPin) PWM(duty gpio.Duty, _ physic.Frequency) error {
	if !p.isPWM() {
		return errors.ErrUnsupported
	}
	// Rounding undoes that of periph's binary fraction.
	return p.store(math.Round(float64(duty)/float64(gpio.DutyMax)*1e6) / 1e6)
}

func (p *virtualPin) store(level float64) error {
	p.board.mu.Lock()
	defer p.board.mu.Unlock()
	if p.problem != nil {
		return p.problem
	}
	if p.board.levels[p.keys[0]] = level; p.board.onWrite != nil {
		p.board.onWrite(p.keys[0], level)
	}
	return nil
}

func (p *virtualPin) level() (float64, error) {
	p.board.mu.Lock()
	defer p.board.mu.Unlock()
	return p.board.levels[p.keys[0]], p.problem
}

func (p *virtualPin) levels() (levels byte, _ error) {
	p.board.mu.Lock()
	defer p.board.mu.Unlock()
	for i, key := range p.keys {
		levels |= byte(p.board.levels[key]) << i
	}
	return levels, p.problem
}

func (p *virtualPin) edges(until time.Time) ([]edge, error) {
	var timeout <-chan time.Time
	if !until.IsZero() {
		timeout = time.After(time.Until(until))
	}
	for expired := false; ; {
		p.board.mu.Lock()
		edges, problem, halted := p.queue, p.problem, p.halted
		p.queue = nil
		p.board.mu.Unlock()
		switch {
		case halted:
			return nil, os.ErrClosed
		case problem != nil:
			return nil, problem
		case len(edges) > 0 || expired:
			return edges, nil
		}
		select {
		case <-p.ready:
		case <-timeout:
			expired = true
		}
	}
}
