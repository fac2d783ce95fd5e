package mcp

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
)

func FuzzParseMessage(f *testing.F) {
	f.Add(`{"jsonrpc":"2.0","id":"a","method":"tools/call","params":{"name":"x","arguments":{"a":1,"a":2},"_meta":{"progressToken":1}}}`)
	f.Add(`{"jsonrpc":"2.0","id":1,"result":{}}`)
	f.Add(`null`)
	f.Fuzz(func(t *testing.T, text string) {
		data := []byte(text)
		m, err := parseMessage(data)
		if string(data) != text || !strings.Contains(text, string(m.arguments)) {
			t.Fatalf("the arguments %q are not as sent", m.arguments)
		}
		answer := response([]byte("0"), emptyResult)
		if err != nil {
			answer = err.response(m.id)
		} else if !json.Valid(bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\ufeff")))) {
			t.Fatal("accepted what is not JSON")
		}
		if !json.Valid(answer) || bytes.ContainsAny(answer, "\r\n") {
			t.Fatalf("answered %q", answer)
		}
	})
}

func TestCancelledRequestGetsNoMoreProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for range 20 { // A select chooses by chance.
			ctx, cancel := context.WithCancel(t.Context())
			sent := 0
			p := (&request{message: &message{}, ctx: ctx, notify: func([]byte) { sent++ }}).reportProgress("")
			p.say("first")
			synctest.Wait()
			p.say("second")
			cancel()
			if p.stop(); sent != 1 {
				t.Fatalf("sent %d notifications", sent)
			}
		}
	})
}

func BenchmarkParseMessage(b *testing.B) {
	line := []byte(`{"jsonrpc":"2.0","id":12345,"method":"tools/call","params":{"name":"arm__move_to","arguments":{"seq":12345,"x":0.4,"y":0.1,"z":0.3}}}`)
	b.ReportAllocs()
	for b.Loop() {
		if _, err := parseMessage(line); err != nil {
			b.Fatal(err.message)
		}
	}
}

func TestLongListComesInPages(t *testing.T) {
	items := map[string]int{}
	for i := range 2*pageSize + 1 {
		items[fmt.Sprint(i)] = i
	}
	l, _ := listOf(items, func(name string, _ int) object { return object{"name": name} })
	pages := 0
	for cursor := ""; pages == 0 || cursor != ""; pages++ {
		var page struct {
			Tools      []struct{ Name string }
			NextCursor string
		}
		if err := json.Unmarshal(l.page(`"tools"`, cursor), &page); err != nil {
			t.Fatal(err)
		}
		for _, tool := range page.Tools {
			delete(items, tool.Name)
		}
		cursor = page.NextCursor
	}
	if pages != 3 || len(items) > 0 {
		t.Fatalf("%d pages left out %v", pages, items)
	}
}
