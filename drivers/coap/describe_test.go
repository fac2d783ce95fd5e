package coap

import (
	"fmt"
	"strings"
	"testing"

	"thingward/wot"
)

const sampleLinks = `</s/temp>;rt="a,b;c";title="The \"hot\" one";ct="50 60";obs,
	</s-temp>;ct=65000, </s/temp>,</.well-known/core>,<coap://other/x>,<http://lamp/y>,</{z}?{q}>`

// starter returns the Thing that a list of links describes, or nil if it is refused.
func starter(t *testing.T, list string) *wot.Thing {
	base, key, _ := parseURL("coap://lamp" + directory)
	td, err := describe(base.URL, key, list)
	if err != nil {
		return nil
	}
	thing, problems := wot.ParseThing("lamp.json", td, wot.ThingOptions{})
	want(t, problems.Err(), nil)
	return thing
}

func TestEachResourceOfTheDeviceBecomesAProperty(t *testing.T) {
	var got []string
	for _, a := range starter(t, sampleLinks).Properties {
		got = append(got, fmt.Sprint(a.Name, " ", a.Forms[0].Href, " ", a.Forms[0].ContentType, " ", len(a.FormsFor(wot.OpObserve)), a.Title))
	}
	want(t, strings.Join(got, "\n"), `s_temp coap://lamp/s/temp application/json 1The "hot" one
s_temp-2 coap://lamp/s-temp application/octet-stream 0
z coap://lamp/%7Bz%7D?%7Bq%7D text/plain 0`)
	want(t, starter(t, sampleLinks).Name, "lamp")
	want(t, starter(t, "</a>,garbage"), nil)
}

// Whatever a device lists, its TD loads, only reads, and stays on that device.
func FuzzDescribe(f *testing.F) {
	f.Add(sampleLinks)
	f.Fuzz(func(t *testing.T, list string) {
		thing := starter(t, list)
		if thing == nil {
			return
		}
		for a := range thing.Affordances() {
			want(t, a.Arguments, nil)
			want(t, strings.HasPrefix(a.Forms[0].Href, "coap://lamp/") && !a.Forms[0].Templated(), true)
		}
	})
}
