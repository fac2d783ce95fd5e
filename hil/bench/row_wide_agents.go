package main

import (
	"fmt"
	"strings"

	"thingward/hil/rig"
)

func init() {
	rows["wide-agents"] = func(b *bench) {
		b.atBothSizes("An agent with 1,000 tools", 1000, (*survey).manyTools)
		b.atBothSizes("A thread of 2,000 turns", 2000, (*survey).longThread)
	}
}

// manyTools has a scripted model, which answers at once.
func (s *survey) manyTools(tools int) {
	s.site = rig.NewSite(s, map[string]string{
		"script.json": `[{"text": "All is well."}]`,
		"thingward.json": `{"fleet": "things", "agents": "bot.json", "listen": "127.0.0.1:0",
			"people": [{"name": "picker", "token_env": "PICKER_TOKEN", "reads": ["*"], "may": ["*"]}]}`,
	}, "PICKER_TOKEN="+token)
	var may []string
	for i := range tools / 2 {
		name := fmt.Sprint("arm", i)
		s.site.Write("things/"+name+".json", rig.TD(name, "local://"+name+"/", `"actions": {"move_to": {`+moveInput+`, "forms": [{"href": "move_to"}]}},
			"properties": {"load": {"type": "number", "readOnly": true, "forms": [{"href": "load"}]}}`))
		may = append(may, `"`+name+`__move_to"`)
	}
	s.site.Write("bot.json", `{"name": "bot", "model": "scripted/script.json", "reads": ["arm*"], "may": [`+strings.Join(may, ",")+`]}`)
	s.site.Serve()
	s.command("ask --as picker bot well?", "All is well.").prompt = true
	s.command("do --as picker bot check", "All is well.").prompt = true
	s.measure("`chat`, with one task and `/help`", func() cost {
		return s.execute("@bot check\n/help\n", "chat --as picker", fmt.Sprint("/move_to to:arm", tools/2-1))
	}).prompt = true
}

func (s *survey) longThread(turns int) {
	s.site = rig.NewSite(s, map[string]string{
		"things/arm.json":  armTD("arm", "local://arm/", "", true),
		"script.json":      "[" + strings.Repeat(`{"text": "I agree."},`, turns+mostRuns) + `{"text": "I agree."}]`,
		"agents/bot.json":  `{"name": "bot", "model": "scripted/script.json"}`,
		"agents/club.json": `{"name": "club", "team": {"objective": "Talk.", "members": ["bot"]}}`,
		"thingward.json":   `{"fleet": "things", "agents": "agents", "listen": "127.0.0.1:0"}`,
	})
	s.site.Serve()
	s.measure("`run`, from the first turn to the last", func() cost {
		return s.execute("", fmt.Sprint("run club --no-resume --thread-id talk --json --max-iters ", turns), fmt.Sprintf(`"iter":%d`, turns-1))
	})
	s.command("runs status talk", fmt.Sprint("iter=", turns)).prompt = true
	s.command("runs show talk", "I agree.")
	s.command("runs export talk", fmt.Sprintf(`"iter":%d`, turns-1))
	s.command("runs extend talk", "I agree.").prompt = true
}
