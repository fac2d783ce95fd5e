package record

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strconv"

	"thingward/wot/chans"
)

// A checkpoint holds the kernel's state as of an entry. Two files take turns, so
// that one being damaged costs nothing.
type checkpoint struct {
	Format     int    `json:"format"`
	Generation uint64 `json:"generation"`
	Seq        uint64 `json:"seq"`
	// Oldest is the first entry that the cap has kept.
	Oldest uint64 `json:"oldest"`
	// Synced and Head name the last entry that was durable at the time.
	Synced uint64 `json:"synced"`
	Head   string `json:"head"`
	// State is set only in one that was read.
	State []byte `json:"state,omitempty"`
}

// sealedWith is [sealed] for a checkpoint whose state is written as it is encoded. That
// may be megabytes, and each copy of it would count in the daemon's peak of memory.
func (c checkpoint) sealedWith(state content) content {
	return func(file io.Writer) error {
		head, err := json.Marshal(c)
		if err != nil {
			return err
		}
		sum := sha256.New()
		body := bufio.NewWriterSize(io.MultiWriter(file, sum), 64<<10) // It keeps its first error for Flush.
		_, _ = body.Write(append(head[:len(head)-1], `,"state":"`...))
		text := base64.NewEncoder(base64.StdEncoding, body)
		if err := cmp.Or(state(text), text.Close(), body.WriteByte('"'), body.Flush()); err != nil {
			return err
		}
		_, err = file.Write(appendSeal(nil, digest(hex.AppendEncode(nil, sum.Sum(nil)))))
		return err
	}
}

func (c checkpoint) anchor() link {
	anchor := link{seq: c.Synced}
	copy(anchor.hash[:], c.Head)
	return anchor
}

func (f Folder) checkpointPath(generation uint64) string {
	return f.path("checkpoint." + strconv.FormatUint(generation%2, 10))
}

// newestCheckpoint returns the newest sound checkpoint, which is zero if there is none.
func (f Folder) newestCheckpoint() (newest checkpoint, damaged []Problem, err error) {
	for generation := range uint64(2) {
		var c checkpoint
		path := f.checkpointPath(generation)
		data, err := f.read(path, nil)
		if err == nil {
			err = unseal(path, data, &c)
		}
		if err == nil {
			err = checkFormat(path, c.State)
		}
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case needsOwner(err):
			return checkpoint{}, nil, err
		case err != nil:
			damaged = append(damaged, Problem{path, 1, "the checkpoint is damaged"})
		case c.Generation > newest.Generation:
			newest = c
		}
	}
	return newest, damaged, nil
}

// needsOwner tells a file that is sound but not ours to read from a damaged one.
func needsOwner(err error) bool {
	return errors.Is(err, ErrNewerFormat) || errors.Is(err, fs.ErrPermission)
}

// CheckpointDue signals after each new segment, and after Open found damage or a
// segment that has had none.
func (l *Log) CheckpointDue() <-chan struct{} { return l.due }

func (l *Log) askForCheckpoint() {
	chans.Signal(l.due)
}

// Checkpoint durably stores the state as of entry seq. Then it removes the oldest
// segments that this covers, until the record fits its cap.
func (l *Log) Checkpoint(seq uint64, state func(io.Writer) error) error {
	l.checkpointing.enter()
	defer l.checkpointing.leave()
	if seq < l.checkpoint.Seq {
		return fmt.Errorf("a checkpoint at entry %d is older than the one at %d", seq, l.checkpoint.Seq)
	}
	if err := l.Synced(seq); err != nil {
		return err
	}
	l.mu.Lock()
	synced, closed := l.synced, l.closed
	l.mu.Unlock()
	if closed {
		return ErrClosed
	}
	surplus, oldest, err := l.surplus(seq)
	if err != nil {
		return err
	}
	next := checkpoint{Format, l.checkpoint.Generation + 1, seq, oldest, synced.seq, string(synced.hash[:]), nil}
	if err := l.folder.replace(l.folder.checkpointPath(next.Generation), next.sealedWith(state)); err != nil {
		return err
	}
	l.checkpoint = next
	for _, name := range surplus {
		if err := l.folder.Disk.Remove(l.folder.path(name.String())); err != nil {
			return err
		}
	}
	return nil
}

// surplus returns the segments to remove, and the first entry that is to remain.
func (l *Log) surplus(covered uint64) (surplus []segmentName, oldest uint64, err error) {
	names, err := l.folder.segments()
	if err != nil {
		return nil, 0, err
	}
	keep, total := 0, l.segmentSize // Leave room for the newest segment to fill.
	for i := len(names) - 2; i >= 0 && keep == 0; i-- {
		if names[i+1].draft {
			total += l.segmentSize
			continue
		}
		size, err := l.folder.Disk.Size(l.folder.path(names[i].String()))
		if err != nil {
			return nil, 0, err
		}
		if total += size; total > l.cap && names[i+1].first <= covered+1 {
			keep = i + 1
		}
	}
	oldest = l.checkpoint.Oldest
	if keep > 0 {
		oldest = max(oldest, names[keep].first)
	}
	return names[:keep], oldest, nil
}
