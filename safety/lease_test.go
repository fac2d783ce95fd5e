package safety_test

import (
	"context"
	"runtime"
	"strings"
	"testing"
	"time"
	"weak"

	. "thingward/safety"
	"thingward/wot"
)

const oneStopForAll = `"stop": {"rover__drive": [{"invoke": "heater__off"}], "pump__dose": [{"invoke": "heater__off"}], "rover__visit": [{"invoke": "heater__off"}]}`

func TestGuarantee6AnotherActionDoesNotLengthenALease(t *testing.T) {
	leases := `, "lease": {"rover__drive": {"for": 1}, "pump__dose": {"for": 60}, "rover__visit": {"for": 60}}`
	for _, other := range []string{"pump__dose", "rover__visit"} {
		inCell(t, oneStopForAll+leases, func(c *cell) {
			c.call(Confirmed, "a", "rover__drive", forward)
			c.call(Confirmed, "a", other, "")
			c.sleep(0.9)
			c.call(Confirmed, "a", "thingward__keepalive", "")
			c.sleep(0.9)
			c.holdsThat(len(c.fresh()) == 2, "it was stopped early")
			c.sleep(0.2)
			c.mentions(strings.Join(c.fresh(), " "), heaterOff)
		})
	}
}

func TestGuarantee6HoldDoesNotOutlastItsCaller(t *testing.T) {
	hold := func(c *cell) (hangUp func()) {
		held := request("a", "rover__drive", forward)
		held.Hold = time.Minute
		ctx, hangUp := context.WithCancel(c.Context())
		c.begin(ctx, held)
		return hangUp
	}
	const lease = oneStopForAll + `, "lease": {"rover__drive": {"for": 1}}`
	inCell(t, lease, func(c *cell) {
		hangUp := hold(c)
		c.call(Confirmed, "a", "pump__dose", "") // It has no lease to put in the hold's place.
		c.fresh()
		hangUp()
		c.got(heaterOff)
	})
	inCell(t, lease, func(c *cell) {
		hangUp := hold(c)
		c.got(driving)
		release := c.disk.StallSyncs()
		next := request("a", "rover__drive", forward)
		next.Correlation = "x"
		pending := c.begin(c.Context(), next)
		hangUp()
		c.setMood("rover", down)
		c.sleep(0)
		release()
		c.check(Failed, <-pending)
		c.got(heaterOff)
	})
}

func TestEndedActionKeepsNoOldPolicyAlive(t *testing.T) {
	inCell(t, "", func(c *cell) {
		c.reload("")
		old := weak.Make(c.policy)
		result := c.call(Confirmed, "a", "rover__visit", "")
		c.finish(wot.ActionCompleted)
		c.sleep(1)
		c.reload("")
		runtime.GC()
		task, fault := c.kernel.CancelTask(c.Context(), "a", "rover__visit", result.ID)
		c.holdsThat(fault == nil && task.State == wot.ActionCompleted, "got %+v, %v", task, fault)
		c.holdsThat(old.Value() == nil, "the old policy is still in memory")
	})
}

func TestLeasedLongActionWaitsForTheCancellationAfterACrash(t *testing.T) {
	inCell(t, `"lease": {"rover__visit": {"for": 1}}`, func(c *cell) {
		c.call(Confirmed, "a", "rover__visit", "")
		c.setMood("rover", down)
		c.crash(false)
		c.call(CodeStopped, "b", "rover__visit", "")
		c.setMood("rover", working)
		c.sleep(10)
		c.call(Confirmed, "b", "rover__visit", "")
		c.got(visited, visitCancelled, visited)
	})
}

func TestGuarantee7AnotherHostsRepeatRenewsButNeverStartsAMachine(t *testing.T) {
	inCell(t, roverLease, func(c *cell) {
		repeat := request("a", "rover__drive", forward)
		repeat.Renewal = true
		c.expect(CodeStopped, repeat)
		c.got()
		c.call(Confirmed, "a", "rover__drive", forward)
		c.expect(Confirmed, repeat)
		c.got(driving, driving)
		c.call(Confirmed, "b", "rover__drive", `{"speed":0}`)
		c.expect(CodeStopped, repeat)
		c.got(halted)
	})
}
