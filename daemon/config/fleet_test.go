package config

import (
	"fmt"
	"strings"
	"testing"

	"thingward/daemon/daemontest"
)

func TestABaseThatLosesItsLastSegmentGetsAdvice(t *testing.T) {
	const own, entry = `fan.json:2:3: this "base" does not end in a slash, so relative hrefs lose its "api"`, `the fleet entry's "base" does not end in a slash`
	for _, c := range []struct{ own, entry, href, want string }{
		{"http://127.0.0.1:1/api", "", "speed", own},
		{"http://127.0.0.1:1/api/", "http://127.0.0.1:2/api", "speed", entry},
		{"v1/", "http://127.0.0.1:2/api", "speed", entry},
		{"api", "http://127.0.0.1:2/", "speed", own},
		{"http://127.0.0.1:1/api", "http://127.0.0.1:2/api/", "speed", ""},
		{"http://127.0.0.1:1/api/", "", "speed", ""},
		{"http://127.0.0.1:1", "", "speed", ""},
		{"http://127.0.0.1:1/api", "", "/speed", ""},
		{"http://127.0.0.1:1/api", "", "?speed", ""},
		{"http://127.0.0.1:1/api", "", "api/speed", ""},
	} {
		site := daemontest.NewSite(t)
		site.Write("thingward.json", fmt.Sprintf(`{"fleet": [{"source": "fan.json", "base": %q}]}`, c.entry))
		site.Write("fan.json", fmt.Sprintf(`{"@context": "https://www.w3.org/2022/wot/td/v1.1", "title": "Fan",
  "base": %q, "security": "none", "securityDefinitions": {"none": {"scheme": "nosec"}},
  "properties": {"speed": {"type": "number", "readOnly": true, "forms": [{"href": %q}]}}}`, c.own, c.href))
		loaded, _, problems := load(t, site.Path)
		if problems != nil {
			t.Fatal(problems)
		}
		if got := loaded.Advice().Error(); !strings.Contains(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
