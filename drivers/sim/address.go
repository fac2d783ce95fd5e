package sim

import (
	"cmp"
	"strings"

	"thingward/wot"
)

var defaultPorts = map[string]string{
	"http": ":80", "https": ":443", "coap": ":5683", "coaps": ":5684",
	"mqtt": ":1883", "mqtts": ":8883", "rosbridge": ":9090",
}

// original gives the real driver's endpoint for the form, or nil if none would serve it.
// It is never held.
func (b *Binding) original(form *wot.Form, op wot.Op) wot.Endpoint {
	if driver := b.drivers[form.Scheme]; driver != nil && driver != b {
		if endpoint, err := driver.Bind(form, op); err == nil {
			return endpoint
		}
	}
	return nil
}

// plainAddress is for forms that no real driver speaks for.
func plainAddress(form *wot.Form, op wot.Op) string {
	_, rest, hasHost := strings.Cut(form.Href, "://")
	if form.Scheme == "" || !hasHost {
		rest = form.Href
	}
	// These hrefs mean something only within their Thing.
	if form.Scheme == "local" || form.Scheme == "" {
		return "local://" + form.Affordance.Thing.Name + "/" + strings.TrimLeft(rest, "/")
	}
	end := strings.IndexAny(rest+"/", "/?")
	host, path := strings.ToLower(rest[:end]), strings.TrimPrefix(rest[end:], "/")
	host = strings.TrimSuffix(host[strings.LastIndex(host, "@")+1:], defaultPorts[form.Scheme])
	switch form.Scheme {
	case "mqtt", "mqtts":
		topic := form.Text("mqv:filter", "mqv:topic")
		if op == wot.OpWrite || op == wot.OpInvoke {
			topic = form.Text("mqv:topic")
		}
		path = cmp.Or(topic, path)
	case "ros2", "rosbridge", "gpio":
		// The query says how to use the place, not which place it is.
		path, _, _ = strings.Cut(path, "?")
	}
	return form.Scheme + "://" + host + "/" + path
}
