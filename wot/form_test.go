package wot_test

import (
	"fmt"
	"math/rand/v2"
	"net/url"
	"strings"
	"testing"
	"time"

	"thingward/wot"
)

func hrefForm(t testing.TB, href string) *wot.Form {
	t.Helper()
	return propertyFrom(t, `"forms": [{"href": "`+href+`"}]`).Forms[0]
}

func resolvedHref(t *testing.T, base, href string, options wot.ThingOptions) string {
	t.Helper()
	td := tdWith(`"base": "` + base + `", "events": {"e": {"forms": [{"href": "` + href + `"}]}}`)
	thing, problems := wot.ParseThing("t.json", []byte(td), options)
	if problems != nil {
		return problems.Error()
	}
	return thing.Events[0].Forms[0].Href
}

func TestHrefsResolveAsInTheStandardLibrary(t *testing.T) {
	for _, base := range []string{"http://a/b/c/d;p?q", "coap://a", "mqtt://a:1/b/", "http://a/x%2Fy/"} {
		for href := range strings.SplitSeq("g ./g g/ /g //g/h ?y g?y#s ;x  . .. ../g ../../../g /./g g/../h a%20b g?a/../b ftp://z/y", " ") {
			from, _ := url.Parse(base)
			want, _ := from.Parse(href)
			if got := resolvedHref(t, base, href, wot.ThingOptions{}); got != want.String() {
				t.Errorf("%s + %s = %s, want %s", base, href, got, want)
			}
		}
	}
}

func TestBaseComesFromTheEntryTheTDOrItsLocation(t *testing.T) {
	entry, fetched := wot.ThingOptions{Base: "http://bench/"}, wot.ThingOptions{Location: "http://dev/things/lamp"}
	for _, c := range []struct {
		base, href string
		options    wot.ThingOptions
		want       string
	}{
		{"http://h/{key}/s/", "2{?a,b}", wot.ThingOptions{}, "http://h/{key}/s/2{?a,b}"},
		{"http://h/api", "{?a}", wot.ThingOptions{}, "http://h/api{?a}"},
		{"http://h", "{n}/on", wot.ThingOptions{}, "http://h/{n}/on"},
		{"ros2:///arm/", "go?type=a/msg/B", wot.ThingOptions{}, "ros2:///arm/go?type=a/msg/B"},
		{"mqtt://b/", "my tank/#", wot.ThingOptions{}, "mqtt://b/my tank/#"},
		{"", "/on", wot.ThingOptions{}, "/on"},
		{"", "/on", entry, "http://bench/on"},
		{"http://##addr##/", "on", entry, "http://bench/on"},
		{"/api/", "on", entry, "http://bench/api/on"},
		{"", "http://robot/on", entry, "would have no effect, since every href here is absolute"},
		{"", "lamp/on", fetched, "http://dev/things/lamp/on"},
		{"/api/", "on", fetched, "http://dev/api/on"},
		{"coap://c/", "on", fetched, "coap://c/on"},
	} {
		if got := resolvedHref(t, c.base, c.href, c.options); got != c.want && !strings.HasSuffix(got, " "+c.want) {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestFormsTakeDefaultOperations(t *testing.T) {
	for terms, want := range map[string]string{
		`"forms": [{"href": "http://h"}]`:                                                            "[readproperty writeproperty]",
		`"readOnly": true, "forms": [{"href": "http://h"}]`:                                          "[readproperty]",
		`"writeOnly": true, "forms": [{"href": "http://h"}]`:                                         "[writeproperty]",
		`"readOnly": true, "observable": true, "forms": [{"href": "http://h"}]`:                      "[readproperty]",
		`"readOnly": true, "observable": true, "forms": [{"href": "mqtt://h/t"}]`:                    "[readproperty observeproperty]",
		`"readOnly": true, "forms": [{"href": "http://h", "op": ["writeproperty", "readproperty"]}]`: "[readproperty]",
	} {
		a := propertyFrom(t, terms)
		if got := fmt.Sprint(a.Forms[0].Ops); got != want || (a.Arguments != nil) != strings.Contains(want, "write") {
			t.Errorf("%s: got %s, arguments %v", terms, got, a.Arguments)
		}
	}
}

func TestTheBestFormComesFirst(t *testing.T) {
	thing := thingFrom(t, tdWith(`"events": {"e": {"forms": [{"href": "relative"}, {"href": "http://h/poll", "subprotocol": "longpoll"},
		{"href": "coap://h/cbor", "contentType": "application/cbor"}, {"href": "http://h/sse", "subprotocol": "sse"},
		{"href": "http://h/bye", "op": "unsubscribeevent"}]}},
		"actions": {"a": {"uriVariables": {"speed": {"type": "number"}}, "forms": [{"href": "mqtt://h/loses-speed"}, {"href": "http://h/go{?speed}"}]}}`))
	var got []string
	for _, f := range append(thing.Events[0].FormsFor(wot.OpSubscribe), thing.Actions[0].FormsFor(wot.OpInvoke)...) {
		got = append(got, f.Href)
	}
	if want := "http://h/sse coap://h/cbor http://h/poll relative http://h/go{?speed}"; strings.Join(got, " ") != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

func TestArgumentsSplitIntoVariablesAndBody(t *testing.T) {
	const object = `"input": {"type": "object", "properties": {"x": {"type": "number"}, "id": {"type": "string"}}},`
	for _, c := range []struct{ terms, href, args, wantURL, wantBody, refused string }{
		{``, "/go", `{}`, "/go", "", `{"x": 1}`},
		{`"input": {"type": "number"},`, "/go", `2`, "/go", "2", `{"value": 2}`},
		{``, "/relay{?state}", `{"state": 0}`, "/relay?state=0", "", `{"state": 2}`},
		{``, "/relay/{state}", `{"state": 1}`, "/relay/1", "", `{}`},
		{`"input": {"type": "number"},`, "/go{?state}", `{"state": 1, "value": 2}`, "/go?state=1", "2", `{"state": 1}`},
		{object, "/go{?state}", `{"state": 1, "x": 2}`, "/go?state=1", `{"x":2}`, `{"y": 1}`},
		{object, "/{id}", `{"id": "a&b/c", "x": 2}`, "/a%26b%2Fc", `{"x":2}`, `{"x": 2}`},
		{object, "/{id}{?x}", `{"id": "a", "x": 2}`, "/a?x=2", "", `{"id": 1}`},
		{object + `"uriVariables": {"x": {"type": "number", "maximum": 5}},`, "/go{?x}", `{"x": 2}`, "/go?x=2", `{"x":2}`, `{"x": 6}`},
	} {
		a := thingFrom(t, tdWith(`"uriVariables": {"state": {"type": "integer", "minimum": 0, "maximum": 1}},
			"actions": {"a": {`+c.terms+`"forms": [{"href": "http://h`+c.href+`", "htv:methodName": "PUT"}]}}`)).Actions[0]
		form, args := a.FormsFor(wot.OpInvoke)[0], jsonValue(t, c.args)
		if err := a.Arguments.CheckInput(args); err != nil || a.Arguments.CheckInput(jsonValue(t, c.refused)) == nil {
			t.Errorf("%s: %s gave %v, or %s passed", c.href, c.args, err, c.refused)
		}
		variables, body, hasBody := form.Split(args)
		address, err := form.Expand(variables)
		if address != "http://h"+c.wantURL || hasBody != (c.wantBody != "") || hasBody && jsonText(body) != c.wantBody {
			t.Errorf("%s: got %s (%v) with %v", c.href, address, err, body)
		}
		if form.Text("htv:method", "htv:methodName") != "PUT" {
			t.Errorf("%s lost its method", c.href)
		}
	}
}

func TestAKeyInTheURIIsNoArgument(t *testing.T) {
	a := thingFrom(t, `{"@context": "https://www.w3.org/2022/wot/td/v1.1", "title": "T", "security": "k", "base": "http://h/{key}/",
		"securityDefinitions": {"k": {"scheme": "apikey", "in": "uri", "name": "key"}}, "uriVariables": {"key": {"type": "string"}},
		"properties": {"p": {"uriVariables": {"unit": {"type": "string", "default": "C"}}, "forms": [{"href": "t{?unit}"}]}}}`).Properties[0]
	if a.Variables.At("key") != nil || a.Arguments.At("key") != nil || a.Variables.At("unit") == nil {
		t.Errorf("a caller may give %v", a.Variables.JSON())
	}
	if got, err := a.Forms[0].Expand(map[string]any{"key": "k1"}); got != "http://h/k1/t?unit=C" {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestTemplatesExpand(t *testing.T) {
	variables := jsonValue(t, `{"s": "a b/ü", "n": 0.0000005, "on": true, "none": "", "list": ["x", "y"], "map": {"k": 1, "j": "&"},
		"with-dash": 1, "up": "../admin", "dots": "..", "host": "evil", "smuggle": "x?speed=9#", "deep": [[1]]}`).(map[string]any)
	for href, want := range map[string]string{
		"http://h/{s}": "http://h/a%20b%2F%C3%BC", "http://h/{+s}": "http://h/a%20b/%C3%BC",
		"http://h/{?n,absent,on,none}": "http://h/?n=0.0000005&on=true&none=", "http://h/x{?absent}": "http://h/x",
		"http://h/x?a=1{&on}": "http://h/x?a=1&on=true", "http://h/x{?on}{?with-dash}": "http://h/x?on=true&with-dash=1",
		"http://h{/list*}{.on}": "http://h/x/y.true", "http://h/{list}{;none,list*}": "http://h/x,y;none;list=x;list=y",
		"http://h/{?map*}": "http://h/?j=%26&k=1", "http://h/{map}": "http://h/j,%26,k,1", "http://h/{host:4}": "http://h/evil",
		"http://h/{+smuggle}{?on}": "http://h/x%3Fspeed%3D9%23?on=true", "http://h/x{?up}": "http://h/x?up=..%2Fadmin",
		// These are refused.
		"http://h/a/{+up}": "", "http://h/a/{up}": "", "http://h/a/{dots}/b": "", "http://h/a/{none}": "", "http://h/a/{absent}": "",
		"http://{host}/": "", "http://h{.host}/": "", "http://h{+s}": "", "{host}://h/": "", "http://h/{host:3}": "", "http://h/{deep}": "",
	} {
		if got, err := hrefForm(t, href).Expand(variables); got != want || (err != nil) != (want == "") {
			t.Errorf("%s: got %q, %v; want %q", href, got, err, want)
		}
	}
}

func TestNoValueLeavesItsPlaceInTheURI(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{".", "..", "/", "\\", "%2e", "%2F", "?", "#", "&", "=", "@", ":", ";", "a", "\n", " ", "é", "//"}
	forms := []*wot.Form{hrefForm(t, "http://h/a/{v}{?q}"), hrefForm(t, "http://h/a/{+v}{?q}"), hrefForm(t, "http://h/a{/v}?q={+q}")}
	expanded := 0
	for range 5000 {
		var value string
		for range 1 + random.IntN(4) {
			value += pieces[random.IntN(len(pieces))]
		}
		address, err := forms[random.IntN(len(forms))].Expand(map[string]any{"v": value, "q": value})
		if err != nil {
			continue
		}
		expanded++
		u, err := url.Parse(address)
		if err != nil || u.Host != "h" || u.Path != "/a/"+value || strings.Contains(u.Path+"/", "/../") ||
			len(u.Query()) != 1 || u.Query().Get("q") != value {
			t.Fatalf("%q gave %s (%v)", value, address, err)
		}
	}
	if expanded < 2500 {
		t.Errorf("only %d values were accepted", expanded)
	}
}

func TestPickTakesValueAndStamp(t *testing.T) {
	form := propertyFrom(t, `"forms": [{"href": "x", "tw:path": "s.v.1", "tw:time": "at"}]`).Forms[0]
	value, stamp, err := form.Pick(jsonValue(t, `{"s": {"v": [1, 2]}, "at": "2026-01-02T03:04:05Z"}`))
	if value != 2.0 || !stamp.Equal(time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)) {
		t.Errorf("got %v, %v, %v", value, stamp, err)
	}
	for _, payload := range []string{`{"at": 1700000000}`, `{"s": {"v": [1, 2]}}`, `{"s": {"v": [1, 2]}, "at": "today"}`, `3`} {
		if _, _, err := form.Pick(jsonValue(t, payload)); err == nil {
			t.Errorf("%s passed", payload)
		}
	}
}

func TestTheBaseCompletesEveryRelativeAddress(t *testing.T) {
	a := thingFrom(t, `{"@context": "https://www.w3.org/2022/wot/td/v1.1", "title": "T", "base": "https://a/v/?k=1",
		"securityDefinitions": {"o": {"scheme": "oauth2", "flow": "client", "token": "../token"}}, "security": "o",
		"actions": {"go": {"forms": [{"href": "#go"}]}}}`).Actions[0]
	again, err := wot.ParseExcerpt(a.Excerpt())
	if err != nil {
		t.Fatal(err)
	}
	for _, form := range []*wot.Form{a.Forms[0], again.Forms[0]} {
		if token := form.Security[0][0].Terms["token"]; token != "https://a/token" || form.Href != "https://a/v/?k=1#go" {
			t.Errorf("the token is at %v, and the action at %s", token, form.Href)
		}
	}
}
