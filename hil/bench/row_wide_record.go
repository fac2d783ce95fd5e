package main

import (
	"fmt"
	"os"
	"time"

	"thingward/safety/record"
)

func init() {
	rows["wide-record"] = func(b *bench) {
		b.atBothSizes("A record of 1 GB", 1_000_000_000, func(s *survey, size int) {
			s.site = b.newSite(armTD("arm", "local://arm/", "", true))
			s.site.Edit("thingward.json", `"clients": [`, `"record": {"max_mib": 2048}, "people": [{"name": "alice", "token_env": "PICKER_TOKEN", "reads": ["*"]}], "clients": [`)
			s.site.Edit("thingward.json", `"picker", "token_env": "PICKER_TOKEN"`, `"picker"`)
			calls := b.fillRecord(s.site.Path("state"), size)
			s.command("verify", fmt.Sprintf("sound: %d entries", 2*calls))
			s.command("replay", fmt.Sprintf("0 of %d calls", calls))
			s.command("log", "confirmed").prompt = true
			s.command("log --outcome unknown", "unknown")
			s.command("log --outcome failed -n 0 --json", "failed")
			s.command("log --since 2001-01-01 --until 2001-01-02", "2001-01-01")
			s.command("log --since 2000-01-01 --until 2000-01-02", "")
			s.start("Start, with no checkpoint")
			s.get("/console/record", "confirmed")
			s.get("/console/record?outcome=failed", "failed")
			s.stopDaemon()
			s.start("Start")
			s.stopDaemon()
			s.command("recover", "")
			b.must(os.RemoveAll(s.site.Path("state")))
		})
	}
}

// fillRecord writes about size bytes of moves, one a second from the year 2001. The first
// has an unknown outcome, and one in a hundred failed.
func (b *bench) fillRecord(state string, size int) (calls int) {
	const bytesPerCall = 540
	log, _, err := record.Open(record.Options{Dir: state, Cap: 2 * int64(size)})
	b.must(err)
	for calls = 0; calls < size/bytesPerCall; calls++ {
		clock := time.Duration(calls) * time.Second
		intent := record.Entry{Kind: record.Intent, At: time.Date(2001, 1, 1, 12, 0, 0, 0, time.Local).Add(clock), Clock: clock,
			Call: fmt.Sprintf("%036d", calls), Caller: "picker", Target: "arm__move_to"}
		outcome := intent
		intent.Via, intent.Args = "http", appendMove(nil, int64(calls))
		switch outcome.Kind, outcome.Outcome = record.Outcome, "confirmed"; {
		case calls == 0:
			outcome.Outcome = "unknown"
		case calls%100 == 0:
			outcome.Outcome = "failed"
		}
		b.must(log.Append(&intent))
		if b.must(log.Append(&outcome)); calls%10_000 == 0 {
			b.must(log.Synced(outcome.Seq))
		} else if calls%500 == 0 {
			b.must(log.Written(outcome.Seq))
		}
	}
	b.must(log.Close())
	return calls
}
