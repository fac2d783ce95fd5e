package journal

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"thingward/safety/record"
)

// A Writer appends to one journal. It is not safe for concurrent use.
type Writer struct {
	file *os.File
	// empty is set until the first entry is written.
	empty bool
	// intended is set once it holds an intent.
	intended bool
	// fault is the first failure. A torn line must stay the last.
	fault error
}

// Append returns once the entry would outlast the process.
func (w *Writer) Append(e *Entry) error {
	if w.fault != nil {
		return w.fault
	}
	if w.empty {
		e = new(*e)
		e.Format, w.empty = format, false
	}
	line, err := json.Marshal(e)
	if err == nil {
		_, err = w.file.Write(append(line, '\n'))
	}
	if err != nil {
		w.fault = fmt.Errorf("the run's journal cannot be written: %w", err)
	}
	w.intended = w.intended || e.Kind == Intended
	return w.fault
}

// Sync puts what has been appended on the disk. It may run beside Append.
func (w *Writer) Sync() error { return w.file.Sync() }

// Size returns the offset of the next entry, or 0 if that is not known.
func (w *Writer) Size() int64 {
	size, _ := w.file.Seek(0, io.SeekEnd)
	return size
}

// Close syncs a journal that holds an intent.
func (w *Writer) Close() (err error) {
	if w.intended {
		err = w.file.Sync()
	}
	return errors.Join(err, w.file.Close())
}

// A Reader reads a journal that may still be growing.
type Reader struct {
	file  *os.File
	lines *bufio.Reader
	// partial is a line whose end has not been written.
	partial []byte
	count   int
	offset  int64
}

// Next returns io.EOF if there is no further whole line yet.
func (r *Reader) Next() (*Entry, error) {
	line, err := r.lines.ReadBytes('\n')
	if r.partial != nil {
		line, r.partial = append(r.partial, line...), nil
	}
	if err != nil {
		r.partial = line
		return nil, err
	}
	r.count++
	r.offset += int64(len(line))
	var e Entry
	err = json.Unmarshal(line, &e)
	if err := record.CheckFormat(r.file.Name(), e.Format, format); err != nil {
		return nil, err
	}
	if err != nil || !e.whole() || r.count == 1 && e.Kind != Changed {
		return nil, fmt.Errorf("%s:%d: the journal is damaged", r.file.Name(), r.count)
	}
	return &e, nil
}

// SkipTo has a new reader begin at a [Team.Offset].
func (r *Reader) SkipTo(offset int64) error {
	_, err := r.file.Seek(offset, io.SeekStart)
	return err
}

// whole reports whether an entry has the member that its kind promises.
func (e *Entry) whole() bool {
	switch e.Kind {
	case Changed:
		return e.Run != nil
	case Said:
		return e.Message != nil
	case Observed, Intended, Acted:
		return e.Act != nil
	case Waiting:
		return e.Question != nil
	case Stepped:
		return e.Step != nil
	case Spoke:
		return e.Turn != nil
	}
	return false
}

// Drain visits the entries that have been written and not yet read.
func (r *Reader) Drain(visit func(*Entry) error) error {
	for {
		e, err := r.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := visit(e); err != nil {
			return err
		}
	}
}

// Close closes the file.
func (r *Reader) Close() error { return r.file.Close() }

// MaxText is the most bytes in a text of a [Run], so that its line can be found
// from the end of the file.
const MaxText = 16 << 10

// summary reads only the first line and the last.
func (r *Reader) summary() (run Run, size int64, err error) {
	first, err := r.Next()
	if err != nil {
		return Run{}, 0, err
	}
	if size, err = r.file.Seek(0, io.SeekEnd); err != nil {
		return Run{}, 0, err
	}
	const longestLine = 16 * MaxText // Two texts, each byte escaped as six.
	tail := make([]byte, min(size, longestLine))
	if _, err := r.file.ReadAt(tail, size-int64(len(tail))); err != nil {
		return Run{}, 0, err
	}
	var last Entry
	if json.Unmarshal(tail[bytes.LastIndexByte(tail[:len(tail)-1], '\n')+1:], &last) == nil && last.Run != nil && last.Run.State != Running {
		return *last.Run, size, nil
	}
	if run = *first.Run; run.Team != nil {
		run.Team.Tick = last.Tick
	}
	run.State, run.Detail = Interrupted, "the daemon ended while it ran"
	return run, size, nil
}
