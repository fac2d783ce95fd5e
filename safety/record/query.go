package record

import (
	"bytes"
	"errors"
	"io/fs"
	"iter"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"
)

// A Filter selects entries. What is left zero selects all.
type Filter struct {
	Caller string
	// Target may hold *, which stands for any text.
	Target  string
	Kind    Kind
	Outcome string
	Call    string
	// Since is inclusive and Until exclusive. Both are on the wall clock.
	Since, Until time.Time
}

// Entries yields the matching entries in the state folder dir, oldest first.
func Entries(dir string, filter Filter) iter.Seq2[Entry, error] {
	return Folder{dir, realDisk{}}.Entries(filter)
}

// Tail returns the last n matching entries in the state folder dir, oldest first.
func Tail(dir string, filter Filter, n int) ([]Entry, error) {
	return Folder{dir, realDisk{}}.Tail(filter, n)
}

// Entries yields the matching entries, oldest first. It yields an error for a line
// or file that it cannot read, and goes on. Only Verify checks hashes.
func (f Folder) Entries(filter Filter) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		names, err := f.segments()
		if err != nil {
			yield(Entry{}, err)
			return
		}
		s := newSearch(f, filter)
		for _, name := range names {
			if !s.segment(name, oldestLineFirst, yield) {
				return
			}
		}
	}
}

// Tail returns the last n matching entries, oldest first. Beside an error it still
// returns those that it could read.
func (f Folder) Tail(filter Filter, n int) ([]Entry, error) {
	entries, _, err := f.page(filter, math.MaxUint64, n, math.MaxInt)
	return entries, err
}

// Page is [Tail] for the entries numbered below before, and reads so few files that it is
// quick in any record. next is the before with which to go on, or 0 if nothing is left.
func Page(dir string, filter Filter, before uint64, n int) (entries []Entry, next uint64, err error) {
	const files = 8
	return Folder{dir, realDisk{}}.page(filter, before, n, files)
}

func (f Folder) page(filter Filter, before uint64, n, files int) (entries []Entry, next uint64, failure error) {
	names, failure := f.segments()
	names = slices.DeleteFunc(names, func(name segmentName) bool { return name.first >= before })
	s := newSearch(f, filter)
	for i := len(names) - 1; i >= max(0, len(names)-files) && len(entries) < n; i-- {
		s.segment(names[i], newestLineFirst, func(e Entry, err error) bool {
			if err == nil && e.Seq < before {
				entries = append(entries, e)
			} else if failure == nil {
				failure = err
			}
			return len(entries) < n
		})
	}
	slices.Reverse(entries)
	if len(entries) > 0 && len(entries) == n {
		next = entries[0].Seq
	} else if len(names) > files {
		next = names[len(names)-files].first
	}
	return entries, next, failure
}

// Matcher returns a function that reports whether the filter selects an entry.
func (f Filter) Matcher() func(*Entry) bool {
	pattern := strings.ReplaceAll(regexp.QuoteMeta(strings.ToValidUTF8(f.Target, "\ufffd")), `\*`, ".*")
	target := regexp.MustCompile("(?s)^" + pattern + "$")
	is := func(want, got string) bool { return want == "" || want == got }
	return func(e *Entry) bool {
		return is(f.Caller, e.Caller) && is(string(f.Kind), string(e.Kind)) && is(f.Outcome, e.Outcome) &&
			is(f.Call, e.Call) && f.covers(e.At) && (f.Target == "" || e.Target != "" && target.MatchString(e.Target))
	}
}

func (f Filter) covers(at time.Time) bool {
	return (f.Since.IsZero() || !at.Before(f.Since)) && (f.Until.IsZero() || at.Before(f.Until))
}

// A search parses only the lines that hold the text a match must have.
type search struct {
	folder  Folder
	filter  Filter
	matches func(*Entry) bool
	needles [][]byte
	// from and to are the filter's times, to the second, as the record writes them.
	from, to []byte
	buf      []byte
}

func newSearch(folder Folder, filter Filter) *search {
	s := &search{folder: folder, filter: filter, matches: filter.Matcher()}
	texts := append([]string{filter.Call, filter.Caller, filter.Outcome, string(filter.Kind)}, strings.Split(filter.Target, "*")...)
	for _, text := range texts {
		if quoted := appendString(nil, text); text != "" {
			s.needles = append(s.needles, quoted[1:len(quoted)-1])
		}
	}
	s.from = appendTime(nil, filter.Since)[:toTheSecond]
	if writableTime(filter.Until).IsZero() {
		s.to = []byte{0xff}
	} else {
		s.to = appendTime(nil, filter.Until)[:toTheSecond]
	}
	return s
}

const toTheSecond = len(`"2006-01-02T15:04:05`)

// outside tells most lines that are beyond the filter's times without parsing theirs.
// Times are written in UTC, so they sort as text.
func (s *search) outside(line []byte) bool {
	_, at, _ := bytes.Cut(line, []byte{','})
	at, found := bytes.CutPrefix(at, []byte(`"at":`))
	return found && len(at) > toTheSecond && (bytes.Compare(at[:toTheSecond], s.from) < 0 || bytes.Compare(at[:toTheSecond], s.to) > 0)
}

func (s *search) mayMatch(line []byte) bool {
	if slices.ContainsFunc(s.needles, func(needle []byte) bool { return !bytes.Contains(line, needle) }) {
		return false
	}
	// The wall clock may have jumped, so no file can be skipped by its first and last times.
	return s.filter.Since.IsZero() && s.filter.Until.IsZero() || !s.outside(line)
}

// segment yields one file's matches, and reports whether to go on.
func (s *search) segment(name segmentName, order func([]byte) iter.Seq2[int, []byte], yield func(Entry, error) bool) bool {
	path, data, err := s.folder.readSegment(name, s.buf)
	if errors.Is(err, fs.ErrNotExist) { // The cap has just removed it.
		return true
	}
	if err != nil {
		return yield(Entry{}, err)
	}
	s.buf = data
	if len(s.needles) > 0 && !bytes.Contains(data, s.needles[0]) {
		return true
	}
	for number, line := range order(wholeLines(data)) {
		if (number == 1 && formatOf(line) != 0) || !s.mayMatch(line) {
			continue
		}
		e, err := parseEntry(line)
		if err != nil {
			err = Problem{path, number, err.Error()}
		}
		if (err != nil || s.matches(&e)) && !yield(e, err) {
			return false
		}
	}
	return true
}

// oldestLineFirst and newestLineFirst yield whole lines with their numbers.
func oldestLineFirst(data []byte) iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		number := 0
		for line := range bytes.Lines(data) {
			if number++; !yield(number, line) {
				return
			}
		}
	}
}

func newestLineFirst(data []byte) iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		for i, line := range slices.Backward(slices.Collect(bytes.Lines(data))) {
			if !yield(i+1, line) {
				return
			}
		}
	}
}
