package approvals

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"thingward/safety"
	"thingward/wot/jsonc"
)

// bounce makes a contact chatter for 5 ms, and leaves it at down.
func (c *cell) bounce(down bool) {
	for i := range 9 {
		c.knob(down == (i%2 == 0))
		pass(0.0006)
	}
}

func TestGuarantee8OnlyALivePressAfterTheLampCounts(t *testing.T) {
	for name, scene := range map[string]func(*cell) *pending{
		"before the question": func(c *cell) *pending { c.click(); return c.ask() },
		"while arming": func(c *cell) *pending {
			call := c.call("door__unlock", "")
			pass(0.29)
			c.bounce(true) // It bounces on, past the arming.
			pass(0.006)
			c.bounce(true)
			return call
		},
		"retained": func(c *cell) *pending {
			call := c.ask()
			c.panel.ReplayEvent("knob", pressed(true), 0)
			return call
		},
		"sent as the link returns": func(c *cell) *pending {
			call := c.ask()
			c.panel.Cut()
			pass(0.01)
			for c.panel.Restore(); len(c.desk.Status().Stations[0].Problems) > 0; {
				pass(0.01)
			}
			c.knob(true)
			return call
		},
		"stuck and repeating": func(c *cell) *pending {
			c.knob(true)
			call := c.call("door__unlock", "")
			for range 20 {
				pass(0.2)
				c.knob(true)
			}
			return call
		},
		"stuck and slowly repeating, after a release was seen": func(c *cell) *pending {
			c.click()
			c.knob(true)
			call := c.ask()
			pass(5)
			c.knob(true)
			return call
		},
		"the bounce of a release": func(c *cell) *pending {
			call := c.ask()
			c.bounce(false)
			return call
		},
		"of the wrong type": func(c *cell) *pending {
			call := c.ask()
			c.emit("knob", map[string]any{"pressed": 1.0})
			c.emit("knob", map[string]any{"pressed": true, "at": "noon"})
			return call
		},
		"an answer by id": func(c *cell) *pending {
			call := c.ask()
			if err := c.desk.Answer("alice", "http", c.desk.Questions("alice")[0].ID, true); err == nil || !strings.Contains(err.Error(), "only at the station panel") {
				c.t.Errorf("got %v", err)
			}
			return call
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, panelWith(knobIsYes), func(c *cell) {
				call := scene(c)
				pass(1)
				call.waits()
				c.doorGot()
				c.lampIs(true)
				c.knob(false)
				pass(0.1)
				c.knob(true)
				call.ends("confirmed")
				c.doorGot("unlock")
				c.lampIs(false)
			})
		})
	}
}

func TestABouncingPressAnswersOneOfTwoQuestions(t *testing.T) {
	simulate(t, panelWith(knobIsYes), func(c *cell) {
		first, second := c.call("door__unlock", `{"note": "1"}`), c.callAs("reflex", "door__unlock", `{"note": "2"}`)
		pass(1)
		c.bounce(true)
		first.ends("confirmed")
		c.lampIs(false)
		pass(2)
		c.lampIs(true)
		c.bounce(false)
		pass(1)
		second.waits()
		c.bounce(true)
		second.ends("confirmed")
		c.doorGot(`unlock {"note":"1"}`, `unlock {"note":"2"}`)
	})
}

func TestAButtonThatOnlyClicksWorksEachTime(t *testing.T) {
	simulate(t, panelWith(knobIsYes+`, "no": {"event": "panel__cancel"}`), func(c *cell) {
		for range 2 {
			c.panel.ReplayEvent("knob", pressed(false), 0)
			call := c.ask()
			c.knob(true)
			call.ends("confirmed")
		}
		call := c.ask()
		c.emit("cancel", pressed(false))
		call.waits()
		pass(0.1)
		c.emit("cancel", map[string]any{})
		call.ends("declined alice said no")
		c.doorGot("unlock", "unlock")
	})
}

func TestAPressThatIsDatedBeforeTheLampDoesNotCount(t *testing.T) {
	simulate(t, panelWith(`"yes": {"event": "panel__stamped"}`), func(c *cell) {
		early := time.Now()
		call := c.ask()
		for _, at := range []time.Time{early, time.Unix(1, 0)} {
			c.emit("stamped", map[string]any{"at": at.Format(time.RFC3339Nano)})
			pass(1)
		}
		call.waits()
		c.emit("stamped", map[string]any{"at": time.Now().Format(time.RFC3339Nano)})
		call.ends("confirmed")
	})
}

func TestAButtonHeldSinceTheStartMustBeLetGoFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCell(t)
		c.panel.Set("left", true)
		c.start(panelWith(leftIsYes))
		call := c.ask()
		c.set("left", true)
		call.waits()
		if got := c.desk.Status().Stations[0]; got.Asking != "door__unlock" || !strings.Contains(fmt.Sprint(got.Problems), "not been seen released") {
			t.Errorf("got %+v", got)
		}
		c.set("left", false)
		pass(0.1)
		c.set("left", true)
		call.ends("confirmed")
	})
}

func TestALampThatCannotBeLitMeansNo(t *testing.T) {
	for name, fail := range map[string]func(*cell){
		"rejects": func(c *cell) { c.panel.Reject("blown") },
		"hangs":   func(c *cell) { c.panel.Hang() },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, panelWith(knobIsYes), func(c *cell) {
				fail(c)
				call := c.ask()
				c.click()
				pass(5)
				call.ends("declined the question could not be shown")
				c.doorGot()
				c.panel.Restore()
				pass(60)
				c.lampIs(false)
				call = c.ask()
				c.knob(true)
				call.ends("confirmed")
			})
		})
	}
}

func TestALampThatStaysLitShowsNoFurtherQuestion(t *testing.T) {
	// Only the clear at the start gets through, while signals still would.
	file := `"rate": {"panel__show": {"calls": 1, "per": 100}}, ` +
		strings.Replace(panelWith(knobIsYes), `"panel__lamp", "args": {"on": false}`, `"panel__show", "args": {"text": ""}`, 1)
	simulate(t, file, func(c *cell) {
		c.ask().hangUp()
		c.ask().ends("could not be shown")
		if got := fmt.Sprint(c.desk.Status().Stations[0].Problems); !strings.Contains(got, "may still be lit") {
			t.Errorf("got %s", got)
		}
		pass(200)
		if got := commands(c.panel); fmt.Sprint(got) != `[show {"text":""} lamp {"on":true} show {"text":""}]` {
			t.Errorf("got %q", got)
		}
	})
}

func TestALampThatIsGoneDoesNotFillTheRecord(t *testing.T) {
	simulate(t, panelWith(knobIsYes), func(c *cell) {
		call := c.ask()
		c.panel.Reject("unplugged")
		call.hangUp()
		before := c.kernel.Record().Last()
		pass(6 * 3600)
		if entries := c.kernel.Record().Last() - before; entries > 300 {
			t.Errorf("six hours of tries made %d entries", entries)
		}
		c.panel.Restore()
		call = c.ask()
		c.knob(true)
		call.ends("confirmed")
	})
}

func TestGuarantee8WithoutWhenOnlyAPlainPressIsAYes(t *testing.T) {
	type object = map[string]any
	simulate(t, panelWith(`"yes": {"event": "panel__reset"}`), func(c *cell) {
		for i, press := range []any{nil, "", true, 1.0, object{}, object{"down": true}, object{"pressed": true, "battery": 90.0}} {
			call := c.ask()
			for _, other := range []any{"release", "OFF", []any{}, object{"action": "release"}, object{"battery": 90.0, "battery_low": true}} {
				c.emit("reset", other)
				pass(0.6)
			}
			call.waits()
			if got := fmt.Sprint(c.desk.Status().Stations[0].Problems); !strings.Contains(got, "is no press") {
				t.Errorf("the status says %s", got)
			}
			c.emit("reset", press)
			call.ends("confirmed")
			c.doorGot(slices.Repeat([]string{"unlock"}, i+1)...)
			if got := c.desk.Status().Stations[0].Problems; got != nil {
				t.Errorf("after a press the status says %s", got)
			}
		}
	})
}

func TestGuarantee8ATimeOutsideTheDataExcusesNoMemberOfIt(t *testing.T) {
	simulate(t, panelWith(`"yes": {"event": "panel__uplink"}`), func(c *cell) {
		call := c.ask()
		c.emit("uplink", map[string]any{"battery": 90.0})
		pass(0.6)
		call.waits()
		c.doorGot()
		c.emit("uplink", map[string]any{"down": true})
		call.ends("confirmed")
		c.doorGot("unlock")
	})
}

func TestAHoldMustLastUnbroken(t *testing.T) {
	simulate(t, panelWith(leftIsYes+`, "hold": 2`), func(c *cell) {
		call := c.ask()
		for _, interrupt := range []func(){
			func() { c.set("left", false); pass(0.001); c.set("left", true); pass(1.9); c.set("left", false) },
			func() { c.set("left", "jammed") },
			func() { c.panel.Cut(); pass(0.01); c.panel.Restore() },
		} {
			c.set("left", true)
			pass(1.9)
			interrupt()
			pass(2.1)
			call.waits()
			c.set("left", false)
			pass(0.1)
		}
		c.set("left", true)
		pass(1.99)
		call.waits()
		pass(0.02)
		call.ends("confirmed")
	})
}

func TestTwoHandsMustBeDownTogetherAndNeitherTiedDown(t *testing.T) {
	simulate(t, panelWith(leftIsYes+`, "with": {"property": "panel__right"}`), func(c *cell) {
		c.set("right", true)
		call := c.ask()
		for _, move := range []struct {
			hand string
			down bool
		}{{"left", true}, {"left", false}, {"right", false}, {"right", true}} {
			c.set(move.hand, move.down)
			pass(0.1)
			call.waits()
		}
		c.set("left", true)
		call.ends("confirmed")
	})
}

func TestTwoPeopleMustBothApproveTheSameQuestion(t *testing.T) {
	simulate(t, panelWith(knobIsYes+`, "second": {"person": "bob", "property": "panel__right"}`), func(c *cell) {
		recorded := c.approvals()
		call := c.ask()
		c.click()
		c.click()
		call.waits()
		call.hangUp()
		call = c.ask()
		c.set("right", true)
		if call.waits(); len(c.desk.Questions("bob")) != 1 {
			t.Error("bob cannot see the question")
		}
		c.knob(true)
		call.ends("confirmed")
		if got := recorded(); len(got) != 2 || got[0].Person != "alice" || got[1].Person != "bob" || got[1].Where != "station:panel" {
			t.Errorf("recorded %+v", got)
		}
	})
}

func TestAKnobChoosesAndEachQuestionStartsAtNo(t *testing.T) {
	const shows = `, "on_yes": [{"invoke": "panel__show", "args": {"text": "yes"}}], "on_no": [{"invoke": "panel__show", "args": {"text": "no"}}]}`
	position := 0.0
	for source, turn := range map[string]func(*cell, float64){
		`"event": "panel__turn", "path": "step"`: func(c *cell, step float64) { c.emit("turn", map[string]any{"step": step}) },
		`"property": "panel__position"`:          func(c *cell, step float64) { position += step; c.set("position", position) },
	} {
		simulate(t, panelWith(knobIsYes+`, "select": {`+source+shows), func(c *cell) {
			for _, scene := range []struct {
				turns       []float64
				shown, want string
			}{{[]float64{1}, "yes", "confirmed"}, {nil, "no", "said no"}, {[]float64{3, -1}, "no", "said no"}} {
				turn(c, 1) // Before the question, it means nothing.
				call := c.ask()
				for _, step := range scene.turns {
					turn(c, step)
				}
				if got := c.last("show", "text"); got != scene.shown {
					t.Errorf("%v shows %v", scene.turns, got)
				}
				c.click()
				call.ends(scene.want)
			}
			call := c.ask()
			c.panel.Hang()
			turn(c, 1)
			c.click() // The display still says no.
			pass(6)
			call.ends("could not be shown")
			c.doorGot("unlock")
			c.panel.Restore()
		})
	}
}

func TestADisplayGetsTheQuestionAndTheWholeCall(t *testing.T) {
	file := strings.Replace(panelWith(knobIsYes), `"signal": [`, `"signal": [{"invoke": "panel__show", "args": {"text": "$question"}}, {"invoke": "panel__show", "args": {"text": "$call"}}, `, 1)
	simulate(t, file, func(c *cell) {
		c.call("door__unlock", `{"note": "$question"}`).hangUp()
		want := `show {"text":"Unlock?"}|show {"text":"model calls door__unlock with {\"note\":\"$question\"}"}|lamp {"on":true}`
		if got := strings.Join(commands(c.panel), "|"); !strings.Contains(got, want) {
			t.Errorf("got %s", got)
		}
		pass(1)
		c.call("door__unlock", `{"note": "`+strings.Repeat(" ", 100)+`cut off"}`).ends("could not be shown")
	})
}

func TestAStationsLampIsNotPassedOffForAnotherQuestion(t *testing.T) {
	for options, want := range map[string]string{knobIsYes: "nobody answered", knobIsYes + `, "for": ["door__sound"]`: "confirmed"} {
		simulate(t, panelWith(options), func(c *cell) {
			call := c.call("door__sound", "")
			pass(1)
			c.lampIs(want == "confirmed")
			c.click()
			pass(20)
			call.ends(want)
		})
	}
}

func TestApproveRulesThatShareAKnobAnswerOneQuestionAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, down := newCell(t), safety.When{"pressed": true}
		c.rules = []Rule{
			{Name: "unlock", Event: "panel__knob", When: down, Person: "alice", Action: "door__unlock", Yes: true, MaxAge: jsonc.Seconds(2 * time.Second)},
			{Name: "sound", Event: "panel__knob", When: down, Person: "alice", Action: "door__sound", Yes: true},
			{Name: "quiet", Event: "panel__cancel", Person: "alice", Action: "door__sound"},
		}
		c.start(askAlice)
		unlock, sound := c.call("door__unlock", ""), c.call("door__sound", "")
		pass(10)
		c.emit("cancel", nil)
		for _, at := range []any{nil, float64(time.Now().Unix() - 5), float64(time.Now().Unix() + 60), float64(time.Now().Unix() + 3)} {
			unlock.waits()
			data := pressed(true)
			if at != nil {
				data["at"] = at
			}
			c.emit("knob", data)
			pass(1)
		}
		unlock.ends("confirmed")
		sound.waits()
		c.emit("cancel", nil)
		sound.ends("said no")
		c.doorGot("unlock")
	})
}

// Whatever callers and a button do, a command needs a press of its own, well after
// the lamp was lit, and the lamp ends dark.
func TestGuarantee8EveryApprovalFollowsItsOwnLampAndPress(t *testing.T) {
	approved := 0
	for seed := range uint64(20) {
		simulate(t, panelWith(knobIsYes), func(c *cell) {
			random, presses, down := rand.New(rand.NewPCG(seed, 8)), map[time.Time]bool{}, false
			var calls []*pending
			for range 150 {
				switch random.IntN(8) {
				case 0:
					calls = append(calls, c.call("door__unlock", ""))
				case 1:
					if len(calls) > 0 {
						calls[random.IntN(len(calls))].hangUp()
					}
				case 2:
					c.panel.ReplayEvent("knob", pressed(true), 0)
				case 3:
					c.reload(panelWith(knobIsYes + fmt.Sprint(`, "arm": 0.`, 3+random.IntN(8)/7)))
				default:
					down = !down
					presses[time.Now()] = down
					c.knob(down)
				}
				pass(0.001 + random.ExpFloat64()/4)
			}
			pass(100)
			c.lampIs(false)
			for _, command := range c.door.Received() {
				var lit time.Time
				for _, lamp := range c.panel.Received() {
					if lamp.At.Before(command.At) {
						if lit = (time.Time{}); lamp.Args.(map[string]any)["on"] == true {
							lit = lamp.At
						}
					}
				}
				if approved++; !presses[command.At] || lit.IsZero() || command.At.Sub(lit) < leastArm {
					t.Fatalf("seed %d: a command at %v, with the lamp lit at %v", seed, command.At, lit)
				}
				delete(presses, command.At)
			}
		})
	}
	if approved < 100 {
		t.Errorf("only %d calls were approved", approved)
	}
}
