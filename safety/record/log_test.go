package record_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"thingward/safety/record"
	"thingward/safety/record/recordtest"
)

const (
	dir          = "/state"
	firstSegment = "/state/record/0000000000000001.jsonl"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func stateOf(text string) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := io.WriteString(w, text)
		return err
	}
}

func small(disk record.Disk) record.Options {
	return record.Options{Dir: dir, Disk: disk, SegmentSize: 1000}
}

// recovered is a State that keeps all that it is given.
type recovered struct {
	record.Recovery
	Checkpoint []byte
	Entries    []record.Entry
}

func (r *recovered) Apply(e *record.Entry) { r.Entries = append(r.Entries, *e) }

func (r *recovered) Restore(checkpoint []byte) error {
	r.Checkpoint = checkpoint
	return nil
}

func open(t testing.TB, options record.Options) (*record.Log, *recovered) {
	t.Helper()
	r := &recovered{}
	options.State = r
	l, recovery, err := record.Open(options)
	must(t, err)
	t.Cleanup(func() { _ = l.Close() })
	r.Recovery = *recovery
	return l, r
}

func intent(n uint64) *record.Entry {
	return &record.Entry{Kind: record.Intent, Caller: "assistant", Target: "pump__dose", Call: strconv.FormatUint(n, 10)}
}

// add durably appends count entries, each with its own number as its call id.
func add(t testing.TB, l *record.Log, count int) {
	t.Helper()
	for range count {
		must(t, l.Append(intent(l.Last()+1)))
	}
	must(t, l.Synced(l.Last()))
}

func verify(t testing.TB, disk record.Disk) record.Report {
	t.Helper()
	report, err := record.Folder{Dir: dir, Disk: disk}.Verify()
	must(t, err)
	return report
}

func wantSound(t testing.TB, disk record.Disk, last uint64) {
	t.Helper()
	if report := verify(t, disk); len(report.Problems) > 0 || report.Last != last {
		t.Fatalf("want a sound record up to %d, got %+v", last, report)
	}
}

func TestRealFilesArePrivateAndReopen(t *testing.T) {
	options := record.Options{Dir: filepath.Join(t.TempDir(), "new", "state"), SegmentSize: 1000}
	l, recovery := open(t, options)
	if !reflect.DeepEqual(*recovery, recovered{}) {
		t.Fatalf("a new record has %+v", recovery)
	}
	add(t, l, 20)
	must(t, l.Checkpoint(17, stateOf("state")))
	latch := record.Latch{Set: true, By: "alice", Reason: "smoke"}
	must(t, l.SetLatch(latch))
	plan, err := l.Attach([]byte("plan"))
	must(t, err)
	must(t, l.Close())

	l, recovery = open(t, options)
	if string(recovery.Checkpoint) != "state" || len(recovery.Entries) != 3 || recovery.Entries[0].Call != "18" ||
		recovery.Latch != latch || record.ReadLatch(options.Dir) != latch || recovery.Lost || recovery.Repairs != nil {
		t.Fatalf("got %+v", recovery)
	}
	if data, err := l.Attachment(plan); string(data) != "plan" {
		t.Fatalf("got %q, %v", data, err)
	}
	add(t, l, 1)
	if report, err := record.Verify(options.Dir); err != nil || report.Entries != 21 || len(report.Problems) > 0 {
		t.Fatalf("got %+v, %v", report, err)
	}
	must(t, filepath.Walk(options.Dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		return err
	}))
}

func TestGuarantee9EverythingIsDurableWithin100ms(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := recordtest.New(1)
		l, _ := open(t, small(disk))
		must(t, l.Append(intent(1)))
		time.Sleep(100 * time.Millisecond)
		steps := disk.Steps()
		disk.FailSyncs(true)
		must(t, l.Synced(1))
		time.Sleep(time.Hour)
		if disk.Steps() != steps {
			t.Fatal("an idle log used the disk")
		}
		wantSound(t, disk.PowerCut(), 1)
	})
}

func TestStalledSyncHoldsUpNoWriteAndWaitersShareTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := recordtest.New(1)
		l, _ := open(t, small(disk))
		release := disk.StallSyncs()
		var waiters sync.WaitGroup
		var released atomic.Bool
		for n := uint64(1); n <= 100; n++ {
			must(t, l.Append(intent(n)))
			must(t, l.Written(n))
			waiters.Go(func() {
				if err := l.Synced(n); err != nil || !released.Load() {
					t.Errorf("entry %d: %v, or synced during the stall", n, err)
				}
			})
			time.Sleep(10 * time.Millisecond)
		}
		time.Sleep(time.Minute)
		wantSound(t, disk, 100)
		steps := disk.Steps()
		released.Store(true)
		release()
		waiters.Wait()
		if used := disk.Steps() - steps; used >= 100 {
			t.Fatalf("100 waiters took %d steps", used)
		}
		wantSound(t, disk.PowerCut(), 100)
	})
}

func TestGuarantee9FaultRefusesAndThenHeals(t *testing.T) {
	for name, fault := range map[string]func(*recordtest.Disk){
		"full":          func(d *recordtest.Disk) { d.SetFull(true) },
		"partial write": func(d *recordtest.Disk) { d.SetSpace(40) },
		"failed sync":   func(d *recordtest.Disk) { d.FailSyncs(true) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				disk := recordtest.New(1)
				l, _ := open(t, small(disk))
				var followed int
				l.Follow(func([]byte) { followed++ })
				add(t, l, 2)
				fault(disk)
				must(t, l.Append(intent(3)))
				if l.Synced(3) == nil || l.Append(intent(4)) == nil {
					t.Fatal("the fault went unnoticed")
				}
				for n := range uint64(20) {
					l.AppendAlways(intent(4 + n))
				}
				time.Sleep(time.Minute)
				if l.Fault() == nil || l.Synced(3) == nil {
					t.Fatal("the fault cleared too soon")
				}
				must(t, l.Synced(2))
				disk.SetFull(false)
				disk.FailSyncs(false)
				time.Sleep(time.Second)
				add(t, l, 1)
				wantSound(t, disk.PowerCut(), 24)
				if followed != 24 {
					t.Fatalf("a follower got %d lines of 24", followed)
				}
			})
		})
	}
}

func TestGuarantee7LatchIsStoredOnAFullDisk(t *testing.T) {
	disk := recordtest.New(1)
	l, _ := open(t, small(disk))
	add(t, l, 2)
	disk = disk.Kill()
	disk.WriteFile(firstSegment, append(disk.ReadFile(firstSegment), `{"seq":3,"at`...))
	disk.SetFull(true)
	l, recovery := open(t, small(disk))
	if len(recovery.Entries) != 2 || !errors.Is(l.Fault(), syscall.ENOSPC) {
		t.Fatalf("got %+v and the fault %v", recovery, l.Fault())
	}
	nasty := strings.Repeat("\x01", 5000)
	must(t, l.SetLatch(record.Latch{Set: true, By: nasty, Reason: nasty}))
	if _, recovery = open(t, small(disk.PowerCut())); !recovery.Latch.Set || recovery.Latch.By == "" || len(recovery.Entries) != 2 {
		t.Fatalf("got %+v", recovery)
	}
}

func TestGuarantee7FirstStartOnAFullDiskCanStop(t *testing.T) {
	for _, spaceReturns := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			disk := recordtest.New(1)
			disk.SetFull(true)
			l, recovery := open(t, small(disk))
			if recovery.Latch.Set || l.Append(intent(1)) == nil || l.SetLatch(record.Latch{Set: true, By: "alice"}) == nil {
				t.Fatalf("got %+v and the fault %v", recovery, l.Fault())
			}
			disk.SetFull(!spaceReturns)
			time.Sleep(time.Second)
			_, recovery = open(t, small(disk.PowerCut()))
			if !recovery.Latch.Set || (recovery.Latch.By == "alice") != spaceReturns {
				t.Fatalf("got %+v", recovery)
			}
		})
	}
}

func TestGuarantee7FailedResumeLeavesTheStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := recordtest.New(1)
		l, _ := open(t, small(disk))
		must(t, l.SetLatch(record.Latch{Set: true}))
		disk.FailSyncs(true)
		if l.SetLatch(record.Latch{}) == nil {
			t.Fatal("a failed sync was reported as durable")
		}
		if _, recovery := open(t, small(disk.Kill())); !recovery.Latch.Set {
			t.Fatal("the stop was lifted")
		}
	})
}

func TestGuarantee7UnreadableLatchCountsAsSet(t *testing.T) {
	const latch = dir + "/latch"
	for name, damage := range map[string]func(*recordtest.Disk){
		"emptied": func(d *recordtest.Disk) { d.WriteFile(latch, nil) },
		"removed": func(d *recordtest.Disk) { _ = d.Remove(latch) },
		"garbled": func(d *recordtest.Disk) { d.WriteFile(latch, bytes.ToUpper(d.ReadFile(latch))) },
	} {
		disk := recordtest.New(1)
		l, _ := open(t, small(disk))
		add(t, l, 1)
		damage(disk)
		for start := range 2 {
			disk = disk.Kill()
			if _, r := open(t, small(disk)); !r.Latch.Set || r.Latch.Reason == "" || len(r.Repairs) != 1-start {
				t.Errorf("%s, start %d: got %+v", name, start, r)
			}
		}
	}
}

func TestBacklogIsBoundedAndSaysWhatItDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := recordtest.New(1)
		l, _ := open(t, record.Options{Dir: dir, Disk: disk})
		release := disk.StallSyncs()
		big := record.Entry{Kind: record.Stop, Detail: strings.Repeat("x", 1<<20)}
		var refusal error
		for i := 0; refusal == nil && i < 20; i++ {
			refusal = l.Append(&big)
		}
		dropped := 0
		for range 12 {
			if l.AppendAlways(&big); big.Seq == record.Dropped {
				dropped++
			}
		}
		if !errors.Is(refusal, record.ErrBacklog) || dropped == 0 || dropped == 12 || l.Synced(big.Seq) == nil {
			t.Fatalf("refused with %v, dropped %d", refusal, dropped)
		}
		release()
		time.Sleep(time.Second)
		last, err := record.Folder{Dir: dir, Disk: disk}.Tail(record.Filter{}, 1)
		if err != nil || last[0].Kind != record.Discarded || last[0].Skipped != dropped {
			t.Fatalf("the last entry is a %s that counts %d, not %d: %v", last[0].Kind, last[0].Skipped, dropped, err)
		}
	})
}

func TestCapRemovesOnlyWhatACheckpointCovers(t *testing.T) {
	disk := recordtest.New(1)
	options := small(disk)
	options.Cap = 4000
	l, _ := open(t, options)
	add(t, l, 100)
	select {
	case <-l.CheckpointDue():
	default:
		t.Fatal("no checkpoint is due")
	}
	must(t, l.Checkpoint(30, stateOf("a")))
	if report := verify(t, disk); report.First == 1 || report.First > 31 {
		t.Fatalf("got %+v", report)
	}
	must(t, l.Checkpoint(100, stateOf("b")))
	if report := verify(t, disk); report.Segments < 2 || report.Segments > 4 || len(report.Problems) > 0 {
		t.Fatalf("got %+v", report)
	}
}

func TestAttachmentsAreCheckedAndPruned(t *testing.T) {
	disk := recordtest.New(1)
	l, _ := open(t, small(disk))
	kept, _ := l.Attach([]byte("kept"))
	gone, _ := l.Attach([]byte("gone"))
	l.KeepAttachments(kept)
	steps := disk.Steps()
	if again, _ := l.Attach([]byte("kept")); again != kept || disk.Steps() != steps {
		t.Error("a repeat used the disk")
	}
	disk.WriteFile(dir+"/record/attachments/"+kept, []byte("edited"))
	for _, name := range []string{kept, gone, "../../latch"} {
		if data, err := l.Attachment(name); err == nil {
			t.Errorf("%s gave %q", name, data)
		}
	}
	_, err := l.Attach([]byte("gone"))
	must(t, err)
	_, err = l.Attachment(gone)
	must(t, err)
}

func TestNewerFormatIsRefusedAndLeftAlone(t *testing.T) {
	for _, name := range []string{firstSegment, dir + "/latch", dir + "/record/checkpoint.1", dir + "/record/attachments/a"} {
		disk := recordtest.New(1)
		disk.WriteFile(name, []byte(`{"format":2,"anything":true}`+"\n"))
		_, _, err := record.Open(small(disk))
		if !errors.Is(err, record.ErrNewerFormat) || !strings.Contains(err.Error(), name) || disk.Steps() > 0 {
			t.Errorf("%s: %v after %d steps", name, err, disk.Steps())
		}
	}
}

func TestNewerStateInACheckpointIsRefusedBeforeAnyRepair(t *testing.T) {
	disk := recordtest.New(1)
	l, _ := open(t, small(disk))
	add(t, l, 1)
	must(t, l.Checkpoint(1, stateOf(`{"format":2}`)))
	must(t, l.Close())
	disk.WriteFile(firstSegment, append(disk.ReadFile(firstSegment), "torn"...))
	steps := disk.Steps()
	if _, _, err := record.Open(small(disk)); !errors.Is(err, record.ErrNewerFormat) || disk.Steps() != steps {
		t.Errorf("%v after %d steps", err, disk.Steps()-steps)
	}
}

func TestFilterSelects(t *testing.T) {
	state, start := t.TempDir(), time.Unix(1e9, 0)
	l, _ := open(t, record.Options{Dir: state, SegmentSize: 300})
	for i, e := range []record.Entry{
		{Kind: record.Intent, Call: "c1", Caller: "ann", Target: "rover__drive"},
		{Kind: record.Outcome, Call: "c1", Caller: "ann", Target: "rover__drive", Outcome: "sent"},
		{Kind: record.Refusal, Caller: `b"b`, Target: "a/[b]", Outcome: "refused", Args: []byte(`{"x":1,"caller":"ann"}`)},
		{Kind: record.Read, Caller: "anna", Target: "rover__battery"},
		{Kind: record.Tick},
	} {
		e.At = start.Add(time.Duration(i%4) * time.Hour) // The clock is set back at the end.
		must(t, l.Append(&e))
	}
	must(t, l.Written(5))
	for filter, want := range map[record.Filter][]uint64{
		{}: {1, 2, 3, 4, 5}, {Caller: "ann"}: {1, 2}, {Caller: `b"b`}: {3}, {Call: "c1", Kind: record.Outcome}: {2},
		{Target: "rover__*"}: {1, 2, 4}, {Target: "*"}: {1, 2, 3, 4}, {Target: "rover"}: nil, {Target: "a*[b]"}: {3},
		{Outcome: "refused"}: {3}, {Since: start.Add(2 * time.Hour)}: {3, 4}, {Until: start.Add(time.Hour)}: {1, 5},
		{Since: start.Add(2*time.Hour - 1).In(time.FixedZone("", 3600))}: {3, 4}, {Until: start.Add(1)}: {1, 5},
	} {
		var got, tail []uint64
		for e, err := range record.Entries(state, filter) {
			must(t, err)
			got = append(got, e.Seq)
		}
		entries, err := record.Tail(state, filter, 3)
		must(t, err)
		for _, e := range entries {
			tail = append(tail, e.Seq)
		}
		if !slices.Equal(got, want) || !slices.Equal(tail, want[max(0, len(want)-3):]) {
			t.Errorf("%+v: got %v and the tail %v, want %v", filter, got, tail, want)
		}
	}
}

func TestConcurrentWritersAndAVerifierAgree(t *testing.T) {
	disk := recordtest.New(1)
	l, _ := open(t, record.Options{Dir: dir, Disk: disk, SegmentSize: 2000, Cap: 10000})
	var writers sync.WaitGroup
	for range 8 {
		writers.Go(func() {
			for i := range 100 {
				e := intent(0)
				if err := errors.Join(l.Append(e), l.Written(e.Seq), l.Synced(e.Seq*uint64(i%2))); err != nil {
					t.Error(err)
				}
			}
		})
	}
	writers.Go(func() {
		for range 50 {
			if err := l.Checkpoint(l.Last(), stateOf("")); err != nil {
				t.Error(err)
			}
		}
	})
	for range 50 {
		if report := verify(t, disk); len(report.Problems) > 0 {
			t.Error(report.Problems)
		}
	}
	writers.Wait()
	must(t, l.Close())
	wantSound(t, disk.PowerCut(), 800)
}

// An overtakenDisk lets something happen before the first segment is opened.
type overtakenDisk struct {
	record.Disk
	meanwhile func()
}

func (d overtakenDisk) Open(name string, write bool) (record.File, error) {
	if strings.HasSuffix(name, ".jsonl") {
		d.meanwhile()
	}
	return d.Disk.Open(name, write)
}

func TestVerifierThatTheCapOvertakesRaisesNoAlarm(t *testing.T) {
	disk := recordtest.New(1)
	l, _ := open(t, record.Options{Dir: dir, Disk: disk, SegmentSize: 1000, Cap: 4000})
	grow := func() {
		add(t, l, 100)
		must(t, l.Checkpoint(l.Last(), stateOf("")))
	}
	grow()
	if report := verify(t, overtakenDisk{disk, sync.OnceFunc(grow)}); len(report.Problems) > 0 {
		t.Error(report.Problems)
	}
}

func typical() *record.Entry {
	return &record.Entry{
		At: time.Now(), Clock: time.Hour, Kind: record.Intent, Call: "0123456789abcdef", Caller: "assistant",
		Via: "mcp", Target: "rover__drive", Args: []byte(`{"speed":0.25,"turn":0}`),
	}
}

func BenchmarkAppend(b *testing.B) {
	l, _ := open(b, record.Options{Dir: b.TempDir()})
	e := typical()
	b.ReportAllocs()
	for b.Loop() {
		must(b, l.Append(e))
		if e.Seq%2048 == 0 {
			b.StopTimer()
			must(b, l.Synced(e.Seq))
			b.StartTimer()
		}
	}
}

// filled writes a record of 64 MiB whose last checkpoint is behind by so many entries.
func filled(b *testing.B, behind uint64) string {
	state, e := b.TempDir(), typical()
	l, _ := open(b, record.Options{Dir: state})
	for range 250_000 {
		if must(b, l.Append(e)); e.Seq%10000 == 0 {
			must(b, l.Synced(e.Seq))
		}
	}
	must(b, errors.Join(l.Checkpoint(e.Seq-behind, stateOf("")), l.Close()))
	return state
}

func BenchmarkOpen(b *testing.B) {
	for _, behind := range []uint64{0, 4000} {
		b.Run(fmt.Sprint("entries after checkpoint=", behind), func(b *testing.B) {
			state := filled(b, behind)
			for b.Loop() {
				l, _ := open(b, record.Options{Dir: state})
				must(b, l.Close())
			}
		})
	}
}

func BenchmarkRead(b *testing.B) {
	state := filled(b, 0)
	segments, _ := filepath.Glob(filepath.Join(state, "record", "*.jsonl"))
	info, err := os.Stat(segments[0])
	must(b, err)
	for name, filter := range map[string]record.Filter{"all": {}, "caller": {Caller: "nobody"}, "time": {Until: time.Unix(1, 0)}} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(info.Size() * int64(len(segments)))
			for b.Loop() {
				for _, err := range record.Entries(state, filter) {
					must(b, err)
				}
			}
		})
	}
}
