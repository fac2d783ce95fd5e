package safety

import (
	"encoding/json"
	jsonv2 "encoding/json/v2"
	"io"
	"runtime"
	"time"

	"thingward/safety/record"
)

const (
	// The most bytes of an output, a read value or a refused call's arguments that
	// the record keeps. The arguments of a call that is sent are always kept whole.
	maxRecorded = 4096
	maxDetail   = 1024
	maxName     = 256

	// Refusals, reads and stops that stop nothing are limited for each caller, so that a
	// flood of them cannot soon push the calls that moved something out of the record.
	// An entry counts once more for every chatterBytes of its payload.
	chatterBytes     = 512
	chatterBurst     = 1000
	chatterPerSecond = 20
	// Strangers, such as those with a bad token, need no grant to flood. All of them share
	// 50 entries, and then one a minute: about 1 MiB a day.
	strangerCost      = chatterBurst / 50
	strangerPerSecond = strangerCost / 60.0

	// tickEvery bounds how much of a budget's waiting a power cut can forget.
	tickEvery = 10 * time.Minute
	// checkpointRetry is the wait after a checkpoint has failed. Until one succeeds, the record outgrows its cap.
	checkpointRetry = 10 * time.Second
	// unguardedMeterAge is how long a meter outlasts its guard, in case that returns.
	unguardedMeterAge = 31 * 24 * time.Hour
)

func (k *Kernel) stampLocked(e *record.Entry) {
	now := time.Now()
	e.At, e.Clock = now.Add(k.wallOffset()), k.clock.base+now.Sub(k.clock.started)
}

// tryAppendLocked records an entry, or refuses if the record takes none.
func (k *Kernel) tryAppendLocked(e *record.Entry) *Fault {
	k.stampLocked(e)
	if err := k.log.Append(e); err != nil {
		return recordFault(err)
	}
	k.ledger.Apply(e)
	return nil
}

func recordFault(err error) *Fault {
	return refuse(CodeRecord, "%v, so nothing is sent", err)
}

// appendLocked records what has happened, or will, whatever the disk's state.
func (k *Kernel) appendLocked(e *record.Entry) {
	k.stampLocked(e)
	e.Detail = clip(e.Detail, maxDetail)
	k.log.AppendAlways(e)
	k.ledger.Apply(e)
}

func (k *Kernel) append(e *record.Entry) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.appendLocked(e)
}

// flush hands the record to the system before a caller gets its answer, so that what it
// was told outlasts a crash of the process. A fault shows in the status, and refuses the
// next call.
func (k *Kernel) flush() { _ = k.log.Written(k.log.Last()) }

// giveWay lets other calls append their entries before this one waits for the record, so
// that one write serves them all.
func (c *call) giveWay() {
	if c.crowded {
		runtime.Gosched()
	}
}

type chatterKey struct {
	caller string
	kind   record.Kind
	// dropped keeps a flood of bad tokens from hiding how many requests were dropped.
	dropped bool
}

// chatter is a token bucket that counts what it turns away.
type chatter struct {
	spent   float64
	at      time.Duration
	skipped int
}

// appendChatter records a refusal or a read, unless its caller is flooding.
func (k *Kernel) appendChatter(e *record.Entry) {
	e.Caller, e.Target, e.Detail = clip(e.Caller, maxName), clip(e.Target, maxName), clip(e.Detail, maxDetail)
	k.mu.Lock()
	defer k.mu.Unlock()
	k.stampLocked(e)
	k.rationLocked(e, 1, func() bool { return k.log.Append(e) == nil })
	k.ledger.Apply(e) // Its correlation id counts either way.
}

// appendStopLocked records a request to stop, which leads to that many entries in all.
// One that finds everything stopped already is chatter. It reports false if it left e out.
func (k *Kernel) appendStopLocked(e *record.Entry, already bool, entries int) bool {
	write := func() bool {
		k.appendLocked(e)
		return true
	}
	if !already {
		return write()
	}
	return k.rationLocked(e, entries, write)
}

// rationLocked calls write if e's caller has not used up its share of the record, and
// otherwise counts e as left out.
func (k *Kernel) rationLocked(e *record.Entry, entries int, write func() bool) (written bool) {
	size := len(e.Args) + len(e.Output) + len(e.Readings) + min(len(e.Detail), maxDetail) + len(e.Note)
	key, cost, perSecond := chatterKey{caller: e.Caller, kind: e.Kind}, float64(entries+size/chatterBytes), float64(chatterPerSecond)
	if _, known := k.Policy().Role(e.Caller); !known {
		key.caller, cost, perSecond = "", cost*strangerCost, strangerPerSecond
		key.dropped = Code(e.Code) == CodeRate
	}
	c, now := k.chatter[key], k.clock.now()
	c.spent, c.at = max(0, c.spent-(now-c.at).Seconds()*perSecond), now
	e.Skipped = c.skipped
	if written = c.spent+1 <= chatterBurst && write(); written {
		c.spent, c.skipped = c.spent+cost, 0
	} else {
		c.skipped++
	}
	k.chatter[key] = c
	return written
}

// confessLocked records how much chatter was left out and not yet counted.
func (k *Kernel) confessLocked() {
	for key, c := range k.chatter {
		if c.skipped > 0 {
			k.appendLocked(&record.Entry{Kind: record.Discarded, Caller: key.caller, Detail: string(key.kind), Skipped: c.skipped})
			c.skipped = 0
			k.chatter[key] = c
		}
	}
}

// keepHouse writes checkpoints and ticks until the kernel closes.
func (k *Kernel) keepHouse() {
	ticker := time.NewTicker(tickEvery)
	defer ticker.Stop()
	var retry <-chan time.Time
	checkpoint := func() {
		err := k.checkpoint()
		if err != nil && retry == nil {
			k.logger.Warn("cannot write a checkpoint", "error", err)
		}
		if retry = nil; err != nil {
			retry = time.After(checkpointRetry)
		}
	}
	for {
		select {
		case <-k.life.Done():
			return
		case <-k.log.CheckpointDue():
			checkpoint()
		case <-retry:
			checkpoint()
		case <-ticker.C:
			k.mu.Lock()
			k.confessLocked()
			if k.tidyMetersLocked() && k.log.Fault() == nil {
				k.appendLocked(&record.Entry{Kind: record.Tick})
			}
			k.mu.Unlock()
		}
	}
}

// tidyMetersLocked drops idle meters, and reports whether a budget is partly spent.
func (k *Kernel) tidyMetersLocked() (inUse bool) {
	now := k.clock.now()
	for name, m := range k.ledger.Meters {
		if m.firstAfter(now-unguardedMeterAge) == len(m.Marks) && k.Policy().budgets[name] == nil {
			delete(k.ledger.Meters, name)
		}
		for _, b := range k.Policy().budgets[name] {
			inUse = inUse || m.since(now-b.per) > 0
		}
	}
	return inUse
}

func (k *Kernel) checkpoint() error {
	k.mu.Lock()
	seq, snapshot := k.log.Last(), k.ledger.snapshot()
	k.mu.Unlock()
	return k.log.Checkpoint(seq, func(w io.Writer) error { return jsonv2.MarshalWrite(w, snapshot, json.DefaultOptionsV1()) })
}
