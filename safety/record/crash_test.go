package record_test

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"

	"thingward/safety/record"
	"thingward/safety/record/recordtest"
)

// promises are what a log has told its user.
type promises struct {
	written, synced uint64
	stopped, free   bool // the latch is certainly set; it was never touched
	plan            string
}

// work uses every part of a log until the disk fails.
func work(options record.Options, p *promises) {
	l, _, err := record.Open(options)
	if err != nil {
		return
	}
	defer l.Close()
	for i := 1; i <= 24 && err == nil; i++ {
		e := intent(l.Last() + 1)
		if l.Append(e) != nil || l.Written(e.Seq) != nil {
			return
		}
		p.written = e.Seq
		switch i {
		case 2, 14, 15: // Two segments fill up between the first two.
			if err = l.Synced(e.Seq); err == nil {
				p.synced = e.Seq
			}
		case 16, 22:
			err = l.Checkpoint(e.Seq-1, stateOf(strconv.FormatUint(e.Seq-1, 10)))
		case 17, 19:
			p.free = false
			err = l.SetLatch(record.Latch{Set: true, Reason: strconv.Itoa(i)})
			p.stopped = p.stopped || err == nil
		case 18:
			var plan string
			if plan, err = l.Attach([]byte("plan")); err == nil {
				p.plan = plan
			}
		}
	}
}

func checkPromises(t *testing.T, options record.Options, p promises) error {
	l, r := open(t, options)
	last, _ := strconv.ParseUint(string(r.Checkpoint), 10, 64)
	for _, e := range r.Entries {
		if last++; e.Seq != last || e.Call != strconv.FormatUint(last, 10) {
			return fmt.Errorf("entry %d is %+v", last, e)
		}
	}
	if r.Lost || last < max(p.synced, p.written) || (p.stopped && !r.Latch.Set) || (p.free && r.Latch.Set) {
		return fmt.Errorf("promised %+v, got up to %d, lost %v, %+v, %q", p, last, r.Lost, r.Latch, r.Repairs)
	}
	if _, err := l.Attachment(p.plan); p.plan != "" && err != nil {
		return err
	}
	add(t, l, 1)
	if report := verify(t, options.Disk.(*recordtest.Disk).PowerCut()); len(report.Problems) > 0 || report.Last != last+1 {
		return fmt.Errorf("after entry %d: %+v", last+1, report)
	}
	return nil
}

func TestGuarantee9NoCrashAtAnyStepBreaksAPromise(t *testing.T) {
	for seed := range uint64(16) {
		for step, crashed := 1, true; crashed; step++ {
			synctest.Test(t, func(t *testing.T) {
				disk, p := recordtest.New(seed<<16+uint64(step)), promises{free: true}
				options := record.Options{Dir: dir, SegmentSize: 1000, Cap: 3000}
				// The second crash often comes during the recovery from the first.
				for life, at := range []int{step, 1 + (step*7+int(seed))%20} {
					disk.CrashAt(at)
					options.Disk = disk
					work(options, &p)
					if life == 0 {
						crashed = disk.Crashed()
					}
					if seed>>life&1 == 0 {
						disk = disk.Kill()
					} else {
						disk, p.written = disk.PowerCut(), 0
					}
				}
				options.Disk = disk
				if err := checkPromises(t, options, p); err != nil {
					t.Fatalf("seed %d, step %d: %v", seed, step, err)
				}
			})
		}
	}
}

func TestTornTailIsKeptAsideAndReported(t *testing.T) {
	disk := recordtest.New(1)
	l, _ := open(t, small(disk))
	add(t, l, 3)
	disk = disk.Kill()
	data := disk.ReadFile(firstSegment)
	disk.WriteFile(firstSegment, data[:len(data)-20])
	l, r := open(t, small(disk))
	if r.Lost || len(r.Entries) != 2 || len(r.Repairs) != 1 {
		t.Fatalf("got %+v", r)
	}
	_, aside, _ := strings.Cut(r.Repairs[0], "kept in ")
	if kept := disk.ReadFile(aside); !bytes.HasPrefix(kept, []byte(`{"seq":3,`)) {
		t.Fatalf("%s holds %q", aside, kept)
	}
	add(t, l, 1)
	wantSound(t, disk, 3)
}

func TestDamageIsNamedAndTheLogGoesOn(t *testing.T) {
	// Each segment has a header and five entries.
	segment := func(first int) string { return fmt.Sprintf("%s/record/%016d.jsonl", dir, first) }
	edit := func(i int, from, to string) func([]string) []string {
		return func(lines []string) []string { lines[i] = strings.Replace(lines[i], from, to, 1); return lines }
	}
	keep := func(n int) func([]string) []string { return func(lines []string) []string { return lines[:n] } }
	for name, c := range map[string]struct {
		file   string
		change func([]string) []string // nil removes the file
		place  string
		cause  string
		lost   bool
	}{
		"edit":             {segment(6), edit(2, "pump", "lamp"), segment(6) + ":3", "entry 7 was changed", false},
		"edit in force":    {segment(11), edit(3, "pump", "lamp"), segment(11) + ":4", "entry 13 was changed", true},
		"edit of the last": {segment(16), edit(5, "pump", "lamp"), segment(16) + ":6", "entry 20 was changed", true},
		"garbled":          {segment(16), edit(5, "seq", "\x00"), segment(16) + ":6", "not an entry", true},
		"header":           {segment(16), edit(0, "first", "worst"), segment(16) + ":1", "header", true},
		"removed line": {segment(11), func(l []string) []string { return slices.Delete(l, 3, 4) },
			segment(11) + ":4", "entry 13 is missing", true},
		"swapped": {segment(16), func(l []string) []string { l[4], l[5] = l[5], l[4]; return l },
			segment(16) + ":5", "entry 19 is missing", true},
		"repeated": {segment(6), func(l []string) []string { return slices.Insert(l, 2, l[1]) },
			segment(6) + ":3", "out of order", false},
		"middle cut short":    {segment(6), keep(4), segment(6) + ":5", "entries 9 to 10 are missing", false},
		"end cut short":       {segment(16), keep(2), segment(16) + ":3", "ran to entry 18", true},
		"emptied":             {segment(16), keep(0), segment(16) + ":1", "header", true},
		"removed oldest file": {segment(1), nil, segment(6) + ":1", "entries 1 to 5 are missing", false},
		"removed middle file": {segment(11), nil, segment(6) + ":7", "entries 11 to 15 are missing", true},
		"removed newest file": {segment(16), nil, segment(11) + ":7", "cut short", true},
		"checkpoint":          {dir + "/record/checkpoint.1", keep(0), dir + "/record/checkpoint.1:1", "damaged", false},
	} {
		t.Run(name, func(t *testing.T) {
			disk := recordtest.New(1)
			l, _ := open(t, small(disk))
			add(t, l, 18)
			must(t, l.Checkpoint(12, stateOf("state")))
			add(t, l, 2)
			wantSound(t, disk, 20)
			disk = disk.Kill()
			if c.change == nil {
				must(t, disk.Remove(c.file))
			} else {
				lines := slices.Collect(strings.Lines(string(disk.ReadFile(c.file))))
				disk.WriteFile(c.file, []byte(strings.Join(c.change(lines), "")))
			}
			problems := verify(t, disk).Problems
			if len(problems) == 0 || !strings.HasPrefix(problems[0].Error(), c.place+": ") || !strings.Contains(problems[0].Cause, c.cause) {
				t.Fatalf("want %s: %s, got %v", c.place, c.cause, problems)
			}
			for range 2 { // A loss is told until a checkpoint has passed it.
				disk = disk.Kill()
				var r *recovered
				if l, r = open(t, small(disk)); r.Lost != c.lost || (c.lost && len(r.Repairs) == 0) {
					t.Fatalf("lost is %v: %q", r.Lost, r.Repairs)
				}
			}
			must(t, l.Checkpoint(l.Last(), stateOf("later")))
			add(t, l, 2)
			disk = disk.PowerCut()
			if _, r := open(t, small(disk)); r.Lost || len(r.Entries) != 2 || r.Entries[0].Seq <= 18 {
				t.Fatalf("got %+v", r)
			}
			if name != "checkpoint" && len(verify(t, disk).Problems) == 0 {
				t.Fatal("the evidence is gone")
			}
		})
	}
}
