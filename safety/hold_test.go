package safety_test

import (
	"testing"
	"time"

	. "thingward/safety"
)

func TestOnlyAHoldThatEndsBeforeItsTimeIsCutShort(t *testing.T) {
	for _, guards := range []string{roverStop, roverStop + `, "lease": {"rover__drive": {"for": 1}}`} {
		inCell(t, guards, func(c *cell) {
			held := request("a", "rover__drive", forward)
			held.Hold = 5 * time.Second
			for range 20 { // The hold's timer and the lease's race.
				c.holdsThat(!c.expect(Confirmed, held).CutShort, "a whole hold is cut short")
			}
			pending := c.begin(c.Context(), held)
			c.sleep(4)
			c.call(Confirmed, "a", "thingward__release", "{}")
			c.holdsThat((<-pending).CutShort, "a hold that was released is whole")
		})
	}
}
