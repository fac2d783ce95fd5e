//go:build hil

package soak

import (
	"context"
	"encoding/json/v2"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"thingward/hil/rig"
	"thingward/safety/record"
)

// archive copies each finished segment of the record before the cap removes it, or at the
// end all of them. It also measures the record.
func (r *run) archive(all bool) {
	segments := r.segments()
	for i, segment := range segments {
		copied := filepath.Join(r.folder, "record", filepath.Base(segment))
		if _, err := os.Stat(copied); err != nil && (all || i < len(segments)-1) {
			content, err := os.ReadFile(segment)
			rig.Must(r.t, err)
			rig.Must(r.t, os.WriteFile(copied, content, 0o600))
		}
	}
	size := r.recordSize()
	r.note(func(e *evidence) { e.LargestRecord = max(e.LargestRecord, size) })
}

func (r *run) segments() []string {
	segments, err := filepath.Glob(r.site.Path("state/record/*.jsonl"))
	rig.Must(r.t, err)
	return segments
}

func (r *run) recordSize() (size int64) {
	for _, segment := range r.segments() {
		if info, err := os.Stat(segment); err == nil {
			size += info.Size()
		}
	}
	return size
}

// readArchive verifies the whole chain, from its first entry, and takes the intents from it.
func (r *run) readArchive() {
	report, err := record.Verify(r.folder)
	if rig.Must(r.t, err); len(report.Problems) > 0 || report.First != 1 {
		r.t.Errorf("the record, from entry %d, has the problems %v", report.First, report.Problems)
	}
	for entry, err := range record.Entries(r.folder, record.Filter{}) {
		rig.Must(r.t, err)
		if r.counts["recorded "+string(entry.Kind)]++; entry.Kind == record.Intent {
			var c command
			rig.Must(r.t, json.Unmarshal(entry.Args, &c))
			machine, action, _ := strings.Cut(entry.Target, "__")
			r.evidence.Intents[c.N] = append(r.evidence.Intents[c.N], act{entry.At, machine, action, c.N, c.ML})
		}
	}
}

// keepSampling measures a daemon that is no longer being killed.
func (r *run) keepSampling(ctx context.Context) {
	process := fmt.Sprint("/proc/", r.site.Daemon.Process.Pid)
	number := func(text []byte, name string) float64 {
		match := regexp.MustCompile(`(?m)^` + name + `\s+(\S+)`).FindSubmatch(text)
		if match == nil {
			r.t.Fatalf("%s is missing from %s", name, text)
		}
		value, err := strconv.ParseFloat(string(match[1]), 64)
		rig.Must(r.t, err)
		return value
	}
	for pause(ctx, time.Second) {
		metrics, err := r.site.request(http.MethodGet, "/metrics", "", "")
		rig.Must(r.t, err)
		descriptors, err := os.ReadDir(process + "/fd")
		rig.Must(r.t, err)
		s := sample{time.Now(), map[string]float64{
			"goroutines": number(metrics, "thingward_goroutines"), "live heap": number(metrics, "thingward_heap_live_bytes"),
			"resident memory": r.site.Daemon.Memory(r.t, "VmRSS") * (1 << 20), "descriptors": float64(len(descriptors)),
		}}
		r.note(func(e *evidence) { e.Samples = append(e.Samples, s) })
	}
}
