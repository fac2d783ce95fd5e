package gpio

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"periph.io/x/conn/v3/gpio"

	"thingward/wot"
)

// A setting is what a command asks of an output.
type setting struct {
	level float64
	// pulse, unless zero, is how long until the output is idle again.
	pulse time.Duration
	// blink, unless zero, is the time for one flash and one pause.
	blink time.Duration
}

// useOutput holds the pin until it fails or ctx ends, and leaves it idle.
func (c *claim) useOutput(ctx context.Context) error {
	pin, err := c.binding.board.output(c.request)
	if err != nil {
		return err
	}
	broken := make(chan error, 1)
	c.mu.Lock()
	c.out, c.broken, c.value = pin, broken, 0
	c.setProblemLocked(nil)
	c.mu.Unlock()

	for err == nil {
		select {
		case err = <-broken:
		case <-time.After(time.Until(nextChipCheck())):
			// Any other failure to read is no reason to turn the output off.
			if _, problem := pin.level(); errors.Is(problem, errChipGone) {
				err = fmt.Errorf("cannot read %s: %w", c.place, problem)
			}
		case <-ctx.Done():
			err = errReleased
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.endPatternLocked()
	c.setProblemLocked(err)
	return errors.Join(err, pin.Out(gpio.Low), pin.Halt())
}

// set replaces whatever the output is doing.
func (c *claim) set(ctx context.Context, s setting) error {
	if err := c.lockReady(ctx); err != nil {
		return fmt.Errorf("%w: %w", wot.ErrNotSent, err)
	}
	defer c.mu.Unlock()
	err := c.playLocked(s, time.Now(), 0)
	if errors.Is(err, errChipGone) {
		return fmt.Errorf("%w: %w", wot.ErrNotSent, err)
	}
	return err
}

// playLocked sets the level that is due a time after start, and plans the next change.
func (c *claim) playLocked(s setting, start time.Time, elapsed time.Duration) error {
	c.endPatternLocked()
	level, next := s.at(elapsed)
	if err := c.writeLocked(level); err != nil || next == 0 {
		return err
	}
	var timer *time.Timer
	timer = time.AfterFunc(time.Until(start.Add(next)), func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.pattern == timer {
			_ = c.playLocked(s, start, time.Since(start)) // writeLocked has reported it.
		}
	})
	c.pattern = timer
	return nil
}

// at returns the level after some time, and when it next changes, or zero for never.
func (s setting) at(elapsed time.Duration) (level float64, next time.Duration) {
	if s.level == 0 || s.pulse > 0 && elapsed >= s.pulse {
		return 0, 0
	}
	half := s.blink / 2
	if half == 0 {
		return s.level, s.pulse
	}
	phase := elapsed / half
	if next = (phase + 1) * half; s.pulse > 0 {
		next = min(next, s.pulse)
	}
	return s.level * float64(1-phase%2), next
}

func (c *claim) endPatternLocked() {
	if c.pattern != nil {
		c.pattern.Stop()
		c.pattern = nil
	}
}

// writeLocked has a pin that fails claimed anew, which makes it idle.
func (c *claim) writeLocked(level float64) (err error) {
	if c.isPWM() {
		err = c.out.PWM(gpio.Duty(math.Round(level*float64(gpio.DutyMax))), c.frequency)
	} else {
		err = c.out.Out(level > 0)
	}
	if err != nil {
		err = fmt.Errorf("cannot set %s: %w", c.place, err)
		c.setProblemLocked(err)
		c.broken <- err // Nothing is written while there is a problem, so there is room.
		return err
	}
	c.publishLocked(level, time.Now())
	return nil
}
