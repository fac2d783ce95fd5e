package record

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
)

// A Report is what Verify found. The record is sound if it has no Problems.
type Report struct {
	Segments int    `json:"segments"`
	Entries  uint64 `json:"entries"`
	First    uint64 `json:"first"`
	Last     uint64 `json:"last"`
	// Head is the hash of the last entry. A copy kept elsewhere vouches for all before it.
	Head     string    `json:"head"`
	Problems []Problem `json:"problems"`
	// Omitted counts the problems beyond those listed.
	Omitted int `json:"omitted,omitempty"`
}

// A Problem is damage at one place.
type Problem struct {
	File  string `json:"file"`
	Line  int    `json:"line"`
	Cause string `json:"cause"`
}

func (p Problem) Error() string { return fmt.Sprintf("%s:%d: %s", p.File, p.Line, p.Cause) }

const mostProblems = 100

// Verify checks the whole record in the state folder dir.
func Verify(dir string) (Report, error) { return Folder{dir, realDisk{}}.Verify() }

// Verify checks every hash, and that no entry is missing between the oldest that
// the cap has kept and the newest checkpoint.
func (f Folder) Verify() (Report, error) {
	if _, err := f.Disk.List(f.path()); err != nil {
		return Report{}, err
	}
	newest, damaged, err := f.newestCheckpoint()
	if err != nil {
		return Report{}, err
	}
	names, err := f.segments()
	if err != nil {
		return Report{}, err
	}
	w := walk{anchor: newest.anchor(), problems: damaged, file: f.path()}
	var report Report
	var data []byte
	for _, name := range names {
		var path string
		path, data, err = f.readSegment(name, data)
		if errors.Is(err, fs.ErrNotExist) { // The cap has just removed it, and all before it.
			w.begun, report = false, Report{}
			if now, _, _ := f.newestCheckpoint(); now.Oldest > w.anchor.seq { // Damage is reported already.
				w.anchor = link{}
			}
			continue
		}
		if err != nil {
			return Report{}, err
		}
		if name.draft && !w.continuesIn(data) {
			break
		}
		if report.Segments++; report.Segments == 1 {
			report.First = name.first
			f.checkOldest(&w, path, name.first)
		}
		w.segment(path, name.first, data, func(uint64, []byte) { report.Entries++ })
	}
	w.finish()
	report.Last, report.Head = w.at.seq, string(bytes.Trim(w.at.hash[:], "\x00"))
	report.Problems, report.Omitted = append([]Problem{}, w.problems...), w.omitted
	return report, nil
}

// checkOldest reports segments that are gone although the cap did not take them.
// It reads the checkpoint afresh, since a running daemon may have moved on.
func (f Folder) checkOldest(w *walk, path string, first uint64) {
	newest, _, _ := f.newestCheckpoint() // Verify has already reported any damage.
	if oldest := max(newest.Oldest, 1); first > oldest {
		w.file, w.line = path, 1
		w.report(first-1, missing(oldest, first-1))
	}
}

// A walk follows the chain through segments, and picks it up again after damage.
type walk struct {
	anchor link // an entry that a checkpoint vouches for
	at     link
	begun  bool
	adrift bool   // at.hash is unknown, so the next line cannot be checked
	top    uint64 // the highest number known to have been used

	file     string
	line     int
	problems []Problem
	omitted  int
	damaged  uint64 // the newest entry that a problem touches
	scratch  []byte
}

func (w *walk) report(seq uint64, cause string) {
	w.damaged = max(w.damaged, seq)
	if len(w.problems) < mostProblems {
		w.problems = append(w.problems, Problem{w.file, w.line, cause})
	} else {
		w.omitted++
	}
}

func missing(from, to uint64) string {
	if from == to {
		return fmt.Sprintf("entry %d is missing here: removed or moved", from)
	}
	return fmt.Sprintf("entries %d to %d are missing here: removed or moved", from, to)
}

// continuesIn reports whether a segment begins where the walk stands.
func (w *walk) continuesIn(data []byte) bool {
	if !w.begun {
		return bytes.HasPrefix(data, appendHeader(nil, link{hash: origin}))
	}
	return bytes.HasPrefix(data, appendHeader(nil, w.at))
}

// segment checks one file, and visits each line that is not known to be wrong.
func (w *walk) segment(path string, first uint64, data []byte, visit func(seq uint64, line []byte)) {
	end := bytes.IndexByte(data, '\n') + 1
	after, ok := parseHeader(data[:end])
	if w.begun && first > w.at.seq+1 {
		w.line++
		w.report(first-1, missing(w.at.seq+1, first-1))
	}
	w.file, w.line = path, 1
	switch {
	case !ok || after.seq+1 != first:
		w.report(first, "the header is damaged or gone")
		after, ok = link{seq: first - 1}, false
	case w.begun && first <= w.at.seq:
		w.report(w.at.seq, fmt.Sprintf("the file starts at entry %d, but the one before runs to %d", first, w.at.seq))
	case w.begun && !w.adrift && after.seq == w.at.seq && after.hash != w.at.hash:
		w.report(after.seq, "the header does not match the last entry of the file before")
	}
	w.at, w.begun, w.adrift, w.top = after, true, !ok, max(w.top, after.seq)
	for line := range bytes.Lines(wholeLines(data[end:])) {
		w.line++
		if w.step(line) {
			visit(w.at.seq, line)
		}
		w.top = max(w.top, w.at.seq)
	}
}

func (w *walk) step(line []byte) (usable bool) {
	p := parser{rest: line}
	seq, due := p.seq(), w.at.seq+1
	body, hash, ok := splitSeal(line)
	if !ok || p.failed {
		w.report(due, errNotEntry.Error())
		w.at.seq, w.adrift = due, true
		return false
	}
	w.scratch = append(append(w.scratch[:0], w.at.hash[:]...), body...)
	adrift := w.adrift
	w.at, w.adrift = link{seq, hash}, false
	switch {
	case adrift:
	case seq > due:
		w.report(seq-1, missing(due, seq-1))
	case seq < due:
		w.report(due, fmt.Sprintf("entry %d is out of order: %d belongs here", seq, due))
	case digestOf(w.scratch) != hash:
		w.report(seq, fmt.Sprintf("entry %d was changed: its hash does not match", seq))
		return false
	case seq == w.anchor.seq && hash != w.anchor.hash:
		w.report(seq+1, fmt.Sprintf("entry %d differs from the checkpoint: the chain was rewritten up to here", seq))
	}
	return true
}

// finish checks that the walk got as far as the checkpoint.
func (w *walk) finish() {
	if w.top < w.anchor.seq {
		w.line++
		w.report(w.anchor.seq+1, fmt.Sprintf("the record was cut short: a checkpoint shows that it ran to entry %d", w.anchor.seq))
	}
}
