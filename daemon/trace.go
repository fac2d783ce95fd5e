package daemon

import (
	"bufio"
	"context"
	"errors"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"thingward/agents/sosa"
	"thingward/daemon/config"
	"thingward/wot"
)

// traceQueue bounds the entries that wait for a slow trace file.
const traceQueue = 4096

// viewOf returns a trace's view of a configuration, with the journals in state.
func viewOf(loaded *config.Loaded, state string) *sosa.View {
	return &sosa.View{
		Fleet:  sosa.NewFleet(slices.Concat(loaded.Things, loaded.AgentThings)),
		Result: func(run string, after time.Time) map[string]any { return loaded.Agents.Result(state, run, after) },
	}
}

func (d *Daemon) applyTrace(loaded *config.Loaded) {
	path := loaded.Trace
	if path != "" && d.options.Simulate { // What did not happen must not pass for what did.
		path = filepath.Join(d.home.Folder(), filepath.Base(path))
	}
	if d.tracer != nil && d.tracer.path != path {
		d.endTrace()
	}
	if path == "" {
		return
	}
	if d.tracer == nil {
		d.tracer = &tracer{path: path, lines: make(chan []byte, traceQueue), closing: make(chan struct{}), closed: make(chan struct{})}
		d.tracer.latest.Store(viewOf(loaded, d.home.Folder()))
		d.tracer.unfollow = d.kernel.Record().Follow(d.tracer.take)
		go d.trace(d.tracer)
	} else {
		d.tracer.latest.Store(viewOf(loaded, d.home.Folder()))
	}
}

// A tracer appends the record, as SOSA, to thingagent's trace file. The record has
// all that it shows, so a trace that fails holds up no call.
type tracer struct {
	path            string
	latest          atomic.Pointer[sosa.View]
	unfollow        func()
	lines           chan []byte
	dropped         atomic.Int64
	closing, closed chan struct{}
}

func (t *tracer) take(line []byte) {
	select {
	case t.lines <- line:
	default:
		t.dropped.Add(1)
	}
}

func (d *Daemon) trace(t *tracer) {
	defer close(t.closed)
	var view sosa.View
	for closing, failing := false, false; !closing; {
		var batch [][]byte
		select {
		case line := <-t.lines:
			batch = append(batch, line)
		case <-t.closing:
			closing = true
		}
		for range len(t.lines) {
			batch = append(batch, <-t.lines)
		}
		latest := t.latest.Load()
		view.Fleet, view.Result = latest.Fleet, latest.Result
		err := t.append(&view, batch)
		if err != nil && !failing {
			d.log.Error("cannot write the trace; `thingward log --sosa` gives what it lacks", "error", err)
		}
		failing = err != nil
	}
}

// append opens the file each time, so that it can be rotated.
func (t *tracer) append(view *sosa.View, batch [][]byte) error {
	var lines []map[string]any
	for _, line := range batch {
		lines = append(lines, view.AddLine(line)...)
	}
	if dropped := t.dropped.Swap(0); dropped > 0 {
		lines = append(lines, sosa.Dropped(dropped))
	}
	if len(lines) == 0 {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(t.path), 0o750); err != nil {
		return err
	}
	file, err := os.OpenFile(t.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o640)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(file)
	for _, line := range lines {
		_, _ = out.Write(append(wot.AppendJSON(out.AvailableBuffer(), line), '\n')) // Flush reports it.
	}
	return errors.Join(out.Flush(), file.Close())
}

// endTrace writes what is queued, and ends the trace if there is one.
func (d *Daemon) endTrace() {
	if t := d.tracer; t != nil {
		d.tracer = nil
		t.unfollow()
		close(t.closing)
		<-t.closed
	}
}

// SOSA gives the record as the lines of a trace, each as JSON. If the configuration
// cannot be loaded, Things have their names in place of their ids.
func SOSA(ctx context.Context, options Options, filter Filter) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		view := &sosa.View{}
		if loaded, problems := Check(ctx, options); problems == nil {
			view = viewOf(loaded, options.Home().Folder())
		}
		give := func(lines []map[string]any) bool {
			return !slices.ContainsFunc(lines, func(line map[string]any) bool { return !yield(wot.AppendJSON(nil, line), nil) })
		}
		for entry, err := range options.Record().Entries(filter) {
			if err != nil && !yield(nil, err) || err == nil && !give(view.Add(&entry)) {
				return
			}
		}
		give(view.Flush())
	}
}
