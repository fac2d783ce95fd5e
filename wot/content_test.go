package wot_test

import (
	"strings"
	"testing"

	"thingward/wot"
)

func contentForm(t testing.TB, schemaType, contentType string) *wot.Form {
	t.Helper()
	if schemaType != "" {
		schemaType = `"type": "` + schemaType + `",`
	}
	return propertyFrom(t, schemaType+`"forms": [{"href": "x", "contentType": "`+contentType+`"}]`).Forms[0]
}

func TestPayloadsDecodeByTypeAndSchema(t *testing.T) {
	const fails = ""
	for _, c := range []struct{ schema, declared, sent, payload, want string }{
		{"object", "application/json", "", "\uFEFF{\"a\": 1}\r\n", `{"a":1}`},
		{"object", "application/json", "Application/LD+JSON; charset=utf-8", `{"a": 1}`, `{"a":1}`},
		{"object", "application/json", "", `{"a": 1, "a": 2}`, fails},
		{"string", "application/json", "", `online`, fails},
		{"number", "application/json", "", ``, `null`},
		{"number", "application/json", "application/octet-stream", `3`, `3`},
		{"string", "application/json", "text/plain", `"on"`, `"on"`},
		{"number", "text/plain", "", " 21.5\r\n", `21.5`},
		{"number", "text/plain", "", "21,5", fails},
		{"number", "text/plain", "", "NaN", fails},
		{"boolean", "text/plain", "", "True\n", `true`},
		{"boolean", "text/plain", "", "0", `false`},
		{"boolean", "text/plain", "", "unavailable", fails},
		{"string", "text/plain", "", "007\n", `"007"`},
		{"string", "text/plain", "", "\xff", fails},
		{"", "text/plain", "", "12", `"12"`},
		{"", "text/event-stream", "", `{"a": 1}`, `{"a":1}`},
		{"", "application/cbor", "", "\xa2\x61a\x20\x61b\x82\xf9\x3e\x00\xf5", `{"a":-1,"b":[1.5,true]}`},
		{"", "application/cbor", "", "\x1b\xff\xff\xff\xff\xff\xff\xff\xff", `18446744073709551615`},
		{"", "application/cbor", "", "\xa2\x61a\x01\x61a\x02", fails},
		{"", "application/cbor", "", "\x01\x02", fails},
		{"", "application/cbor", "", strings.Repeat("\x81", 70) + "\x01", fails},
		{"string", "image/png", "", "abc", `"data:image/png;base64,YWJj"`},
		{"string", "image/png", "", strings.Repeat("a", wot.MaxPayload+1), fails},
	} {
		value, err := contentForm(t, c.schema, c.declared).Decode([]byte(c.payload), c.sent)
		if (err != nil) != (c.want == fails) || err == nil && jsonText(value) != c.want {
			t.Errorf("%s %s %.40q: got %v, %v", c.schema, c.declared, c.payload, value, err)
		}
	}
}

func TestBodiesEncodeByContentType(t *testing.T) {
	for _, c := range [][3]string{
		{"application/merge-patch+json", `{"b": 1, "a": "x"}`, `{"a":"x","b":1}`},
		{"text/plain", `"ON"`, "ON"}, {"text/plain", `0.0000005`, "0.0000005"}, {"text/plain", `false`, "false"},
		{"application/cbor", `{"a": [1, -2, 1.5]}`, "\xa1\x61a\x83\x01\x21\xf9\x3e\x00"},
		{"application/x-www-form-urlencoded", `{"a": "x&y=1", "b": [1, 2]}`, "a=x%26y%3D1&b=1&b=2"},
		{"application/x-www-form-urlencoded", `{"a": {}}`, ""},
		{"image/png", `"data:image/png;base64,YWJj"`, "abc"}, {"application/octet-stream", `"YWJj"`, "abc"},
		{"application/octet-stream", `"not base64"`, ""}, {"application/octet-stream", `1`, ""}, {"multipart/form-data", `{}`, ""},
	} {
		got, err := contentForm(t, "", c[0]).Encode(jsonValue(t, c[1]))
		if string(got) != c[2] || (err != nil) != (c[2] == "") {
			t.Errorf("%s %s: got %q, %v", c[0], c[1], got, err)
		}
	}
}

func TestContentThatCannotBeSentIsKnownAtLoad(t *testing.T) {
	for pair, served := range map[[2]string]bool{
		{"number", "text/plain"}: true, {"string", "audio/wav"}: true, {"object", "application/x-www-form-urlencoded"}: true,
		{"number", "application/octet-stream"}: false, {"object", "multipart/form-data"}: false,
	} {
		if err := contentForm(t, pair[0], pair[1]).CheckContent(); (err == nil) != served {
			t.Errorf("%v: %v", pair, err)
		}
	}
}

func FuzzDecodeContent(f *testing.F) {
	forms := []*wot.Form{
		contentForm(f, "", "application/cbor"), contentForm(f, "", "application/json"),
		contentForm(f, "number", "text/plain"), contentForm(f, "boolean", "text/plain"),
	}
	for _, seed := range []string{"\xa2\x61a\x20\x61b\x82\xf9\x3e\x00\xf5", "\xc1\x1a\x51\x4b\x67\xb0", `{"a": [1e3, "x"]}`, "1"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		for _, form := range forms {
			value, err := form.Decode(payload, "")
			if _, isText := value.(string); err != nil || value == nil || isText && form.ContentType == "text/plain" {
				continue
			}
			encoded, err := form.Encode(value)
			if err != nil {
				t.Fatalf("%s: %v", form.ContentType, err)
			}
			again, err := form.Decode(encoded, "")
			if err != nil || jsonText(again) != jsonText(value) && !wot.Equal(again, value) {
				t.Fatalf("%s: %v came back as %v, %v", form.ContentType, value, again, err)
			}
		}
	})
}

func TestPayloadOfTooManyValuesIsRefused(t *testing.T) {
	form := contentForm(t, "", "application/json")
	for item, fits := range map[string]bool{`{}`: false, `"{\",{"`: true, `1`: true} {
		payload := "[" + strings.Repeat(item+",", 200_000) + item + "]"
		if _, err := form.Decode([]byte(payload), ""); (err == nil) != fits {
			t.Errorf("a list of %s: %v", item, err)
		}
	}
}

func TestCBORIsBoundedInTotal(t *testing.T) {
	form := contentForm(t, "", "application/cbor")
	list := func(item string, count int) string { return "\x9f" + strings.Repeat(item, count) + "\xff" }
	for name, c := range map[string]struct {
		payload string
		fits    bool
	}{
		"a million numbers":               {list(list("\x19\xa0\xa0", 1000), 1000), true},
		"two million in short lists":      {list(list("\x01", 1000), 2000), false},
		"empty objects":                   {list("\xa0", 200_000), false},
		"bytes that look like objects":    {"\x5a\x00\x20\x00\x00" + strings.Repeat("\xa0", 2<<20), true},
		"objects after a string in parts": {list("\x7f\x61a\xff"+list("\xa0", 1000), 200), false},
	} {
		_, err := form.Decode([]byte(c.payload), "")
		if (err == nil) != c.fits || err != nil && !strings.Contains(err.Error(), "values") {
			t.Errorf("%s: %v", name, err)
		}
	}
}
