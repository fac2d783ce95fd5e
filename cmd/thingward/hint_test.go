package main

import "testing"

func TestAMistypedTargetGetsAHint(t *testing.T) {
	newSite(t)
	expect(t, "init new", 0)
	t.Chdir("new")
	expect(t, "call --as assistant run", 3, "run is not granted", `did you mean "fan__run"?`)
	expect(t, "call --as assistant fan.run", 3, `did you mean "fan__run"?`)
	expect(t, "read speed", 1, "speed is not granted", `did you mean "fan__speed"?`)
	expect(t, "read fan__sped", 1, `did you mean "fan__speed"?`)
}
