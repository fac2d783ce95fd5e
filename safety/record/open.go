package record

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
)

// Options says where and how a Log is kept.
type Options struct {
	// Dir is the state folder.
	Dir string
	// Disk is the real one if nil.
	Disk Disk
	// Cap bounds the size of all segments together; 256 MiB if zero.
	Cap int64
	// SegmentSize is the size at which a new file begins; 2 MiB if zero.
	SegmentSize int64
	// State, unless nil, is rebuilt from the record.
	State State
}

// A State is what the record adds up to. It is given one entry at a time, since a
// record that has lost its checkpoint need not fit in memory.
type State interface {
	// Restore takes the state in the newest sound checkpoint, if there is one.
	Restore(checkpoint []byte) error
	// Apply takes each entry after that checkpoint, or all that are kept. It must not keep e.
	Apply(e *Entry)
}

// A Recovery is what the record held when it was opened.
type Recovery struct {
	Latch Latch
	// Repairs tells of the damage that was found.
	Repairs []string
	// Lost says that entries on which state depends are damaged or gone. A torn
	// tail is no loss, because it was never reported as durable.
	Lost bool
}

// Open recovers the record and continues it. A disk that takes no writes is no
// error: the Log is then faulted until it does.
func Open(options Options) (*Log, *Recovery, error) {
	l := &Log{
		folder:        Folder{options.Dir, options.Disk},
		cap:           cmp.Or(options.Cap, 256<<20),
		segmentSize:   min(cmp.Or(options.SegmentSize, 2<<20), largestFile/2),
		due:           make(chan struct{}, 1),
		checkpointing: newGate(), attaching: newGate(), latching: newGate(),
		attached: map[string]bool{},
	}
	l.changed.L = &l.mu
	if options.Disk == nil {
		l.folder.Disk = realDisk{}
	}
	l.repairs = append(l.repairs, func() error { return l.folder.Disk.MakeDir(l.folder.path()) })
	r := &Recovery{}
	if err := errors.Join(l.recoverLatch(r), l.recoverEntries(r, options.State), l.folder.checkAttachments()); err != nil {
		return nil, nil, fmt.Errorf("open the record: %w", err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.repair(); errors.Is(err, fs.ErrPermission) {
		l.mu.Unlock()
		defer l.mu.Lock()
		_ = l.Close() // It fails for the same reason.
		return nil, nil, err
	}
	return l, r, nil
}

func (l *Log) recoverLatch(r *Recovery) error {
	latch, err := l.folder.readLatch()
	if needsOwner(err) {
		return err
	}
	r.Latch, l.latch = latch, latch
	if err != nil {
		l.latchOwed = true
		l.repairs = append(l.repairs, l.settleLatch)
		if latch.Set {
			r.Repairs = append(r.Repairs, latch.Reason)
		}
	}
	return nil
}

func (l *Log) recoverEntries(r *Recovery, state State) error {
	newest, damaged, err := l.folder.newestCheckpoint()
	if err != nil {
		return err
	}
	names, err := l.folder.segments()
	if err != nil {
		return err
	}
	if state != nil && newest.State != nil {
		if err := state.Restore(newest.State); err != nil {
			return fmt.Errorf("%s: %w", l.folder.Dir, err)
		}
	}
	newest.State = nil
	l.checkpoint = newest
	for len(names) > 1 && !names[1].draft && names[1].first <= newest.Seq+1 {
		names = names[1:]
	}
	w := walk{anchor: newest.anchor(), problems: damaged, file: l.folder.path()}
	if len(names) > 0 && !names[0].draft && names[0].first > newest.Seq+1 {
		w.file, w.line = l.folder.path(names[0].String()), 1
		w.report(names[0].first-1, missing(newest.Seq+1, names[0].first-1))
	}
	if err := l.replay(names, &w, r, state); err != nil {
		return err
	}
	w.finish()
	for _, problem := range w.problems {
		r.Repairs = append(r.Repairs, problem.Error())
	}
	r.Lost = w.damaged > newest.Seq
	l.resume(&w)
	if len(w.problems) > 0 || len(names) > 1 { // A crash came between a new segment and its checkpoint.
		l.askForCheckpoint()
	}
	return nil
}

// replay walks the segments, and leaves open those that may not be synced.
func (l *Log) replay(names []segmentName, w *walk, r *Recovery, state State) error {
	var e Entry
	apply := func(seq uint64, line []byte) {
		if seq <= l.checkpoint.Seq {
			return
		}
		var err error
		if e, err = parseEntry(line); err != nil {
			w.report(seq, err.Error())
		} else if state != nil {
			state.Apply(&e)
		}
	}
	var buf []byte
	for _, name := range names {
		path, data, err := l.folder.readSegment(name, buf)
		if needsOwner(err) {
			return err
		}
		buf = data
		if name.draft && err == nil && !w.continuesIn(data) {
			l.setAside(r, name, data, 0)
			continue
		}
		w.segment(path, name.first, data, apply)
		if err != nil {
			w.report(w.at.seq+1, err.Error())
		}
		size := int64(len(wholeLines(data)))
		if size < int64(len(data)) && size > 0 && err == nil {
			l.setAside(r, name, data, size)
		}
		if !name.draft {
			l.open = l.open[:0]
		}
		l.open = append(l.open, &segment{name: name, base: size, written: size, synced: size})
	}
	return nil
}

// setAside arranges for the bytes from offset on to move to a file of their own.
func (l *Log) setAside(r *Recovery, name segmentName, data []byte, offset int64) {
	f := l.folder
	path, torn := f.path(name.String()), slices.Clone(data[offset:])
	sum := digestOf(torn)
	aside := f.path(fmt.Sprintf("%016d.%s.torn", name.first, sum[:8]))
	if len(torn) > 0 {
		r.Repairs = append(r.Repairs, fmt.Sprintf("%s: cut off %d bytes that a crash left unfinished; they are kept in %s", path, len(torn), aside))
	}
	l.repairs = append(l.repairs, func() error {
		if offset == 0 {
			return f.move(path, aside)
		}
		if err := f.replace(aside, contentOf(torn)); err != nil {
			return err
		}
		return f.writeTail(path, offset, contentOf(nil))
	})
}

// resume continues the chain where the walk ended. Damaged files stay as they
// are, for Verify to name, and no number is used twice.
func (l *Log) resume(w *walk) {
	l.last = w.at
	if !w.begun || w.adrift {
		l.last.hash = origin
	}
	if w.top < w.anchor.seq {
		l.last = w.anchor
	}
	l.last.seq = max(l.last.seq, w.top)
	l.written = l.last
	if w.damaged == 0 || (w.damaged <= l.checkpoint.Seq && l.last == w.at) {
		l.synced = link{hash: origin} // After a kill, what was read may be only in the system's cache.
		return
	}
	l.last.seq = max(l.last.seq, w.damaged) // The loss then shows until a checkpoint passes it.
	if len(l.open) > 0 {
		l.last.seq = max(l.last.seq, l.open[len(l.open)-1].name.first)
	}
	// The new segment does not follow from the old, so as a draft it would be set aside.
	f, name, header := l.folder, segmentName{first: l.last.seq + 1}, appendHeader(nil, l.last)
	for _, s := range l.open {
		if s.name.draft {
			l.repairs = append(l.repairs, func() error { return f.finishDraft(s.name) })
		}
	}
	l.repairs = append(l.repairs, func() error { return f.replace(f.path(name.String()), contentOf(header)) })
	size := int64(len(header))
	l.open = []*segment{{name: name, base: size, written: size, synced: size}}
	l.written, l.synced = l.last, link{hash: origin}
}
