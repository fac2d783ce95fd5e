package main

import (
	"bufio"
	"context"
	"errors"
	"strings"
	"time"

	"thingward/daemon/client"
)

type typedLine struct {
	text string
	at   time.Time
}

// typedLines gives standard input, and is closed at its end. Nothing can interrupt that
// read, so its goroutine may last as long as the process.
func (a *app) typedLines(ctx context.Context) <-chan typedLine {
	const typedAhead = 256
	lines, typed := make(chan typedLine, typedAhead), bufio.NewScanner(a.in)
	typed.Buffer(nil, client.MaxArguments)
	go func() {
		defer close(lines)
		for typed.Scan() {
			select {
			case lines <- typedLine{strings.TrimPrefix(typed.Text(), "\ufeff"), time.Now()}:
			case <-ctx.Done():
				return
			}
		}
		if errors.Is(typed.Err(), bufio.ErrTooLong) {
			a.note("A line is longer than %d bytes, so no more input is read.", client.MaxArguments)
		}
	}()
	return lines
}
