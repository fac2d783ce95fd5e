package coap

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/plgd-dev/go-coap/v3/message"
	"github.com/plgd-dev/go-coap/v3/message/codes"

	"thingward/wot"
)

const idempotent = `{"idempotent":true,"forms":[{"href":"/x"}]}`

func TestGuarantee3AnActionIsTransmittedOnce(t *testing.T) {
	t.Parallel()
	d := newDevice(t)
	ctx, cancel := context.WithTimeout(t.Context(), 4*firstRetry)
	defer cancel()
	want(t, <-d.invoke(ctx, plain, object{}, wot.Order{}), "unknown")
	want(t, <-d.invoke(ctx, plain, object{}, wot.Order{}), "not sent")
	want(t, d.receive().Code, codes.POST)
	_, again := d.receiveWithin(firstRetry)
	want(t, again, false)
}

func TestGuarantee3RetransmissionsKeepTheirIDAndEndWithTheCall(t *testing.T) {
	t.Parallel()
	for x, order := range map[string]wot.Order{idempotent: {}, plain: {Stop: true}} {
		d := newDevice(t)
		ctx, cancel := context.WithCancel(t.Context())
		done := d.invoke(ctx, x, object{}, order)
		first, second := d.receive(), d.receive()
		want(t, second.String(), first.String())
		want(t, second.MessageID, first.MessageID)
		cancel()
		want(t, <-done, "unknown")
		for queued := true; queued; {
			_, queued = d.receiveWithin(10 * time.Millisecond)
		}
		_, late := d.receiveWithin(3 * firstRetry)
		want(t, late, false)
	}
}

func TestGuarantee4EachCodeHasItsOutcome(t *testing.T) {
	d := newDevice(t)
	for code, wanted := range map[codes.Code]string{
		codes.Changed: "confirmed", codes.NotFound: "rejected", codes.InternalServerError: "rejected",
		codes.BadGateway: "unknown", codes.GatewayTimeout: "unknown",
	} {
		done := d.invoke(t.Context(), plain, object{}, wot.Order{})
		request := d.request()
		d.answer(message.Message{MessageID: request.MessageID, Token: newToken()}, codes.Created, nil, "for another request")
		d.answer(request, code, nil, "{not json")
		want(t, <-done, wanted)
	}
}

func TestGuarantee4ARefusedRetransmissionMayHaveRunTheFirstTime(t *testing.T) {
	t.Parallel()
	for code, wanted := range map[codes.Code]string{codes.ServiceUnavailable: "unknown", codes.MethodNotAllowed: "rejected", codes.Changed: "confirmed"} {
		d := newDevice(t)
		done := d.invoke(t.Context(), idempotent, object{}, wot.Order{})
		d.receive() // It runs, and its answer is lost.
		d.answer(d.receive(), code, nil, "")
		want(t, <-done, wanted)
	}
}

func TestGuarantee4AnUploadIsFailedOnlyIfNoBlockTookEffect(t *testing.T) {
	for code, wanted := range map[codes.Code]string{codes.Continue: "rejected", codes.Changed: "unknown"} {
		d := newDevice(t)
		done := d.invoke(t.Context(), `{"input":{"type":"string"},"forms":[{"href":"/x","cov:blockwise":{"cov:block1Size":16}}]}`, strings.Repeat("a", 20), wot.Order{})
		d.answer(d.request(), code, block{size: 16}.in(nil, message.Block1), "")
		d.answer(d.request(), codes.BadRequest, nil, "")
		want(t, <-done, wanted)
	}
}

func TestAnAnswerWithAnUnknownCriticalOptionIsNoReading(t *testing.T) {
	const critical, elective = 65001, 65000
	d := newDevice(t)
	for id, readable := range map[message.OptionID]bool{message.QBlock2: false, critical: false, elective: true} {
		e, done := d.bind(wot.OpRead, plain), make(chan error)
		go func() {
			m, err := e.(wot.Reader).Read(t.Context(), nil)
			if err == nil {
				_, err = m.Decode()
			}
			done <- err
		}()
		d.answer(d.request(), codes.Content, withNumber(nil, id, 8), "12")
		want(t, <-done == nil, readable)
	}
}

func TestACancelledCommandThatTheDeviceHasIsAwaited(t *testing.T) {
	d := newDevice(t)
	ctx, cancel := context.WithCancel(t.Context())
	done := d.invoke(ctx, plain, object{}, wot.Order{})
	request := d.request()
	d.answer(request, codes.Empty, nil, "")
	d.send(message.Message{Type: message.Confirmable, MessageID: 1}) // Its reset shows that the acknowledgement is in.
	want(t, d.receive().Type, message.Reset)
	cancel()
	select {
	case got := <-done:
		t.Fatalf("gave up at once: %s", got)
	case <-time.After(50 * time.Millisecond):
	}
	d.send(message.Message{Type: message.Confirmable, MessageID: 2, Token: request.Token, Code: codes.Changed})
	want(t, <-done, "confirmed")
	want(t, d.receive().Type, message.Acknowledgement)
}

func TestAStopWaitsBehindNoRequest(t *testing.T) {
	d := newDevice(t)
	for range maxRequests {
		d.invoke(t.Context(), plain, object{}, wot.Order{})
		d.request()
	}
	queued := d.invoke(t.Context(), plain, object{}, wot.Order{})
	stop := d.invoke(t.Context(), `{"forms":[{"href":"/stop"}]}`, object{}, wot.Order{Stop: true})
	request := d.request()
	path, _ := request.Options.Path()
	want(t, path, "/stop")
	d.answer(request, codes.Changed, nil, "")
	want(t, <-stop, "confirmed")
	_ = d.binding.Close()
	want(t, <-queued, "not sent")
}

func TestURIVariablesKeepTheMethodAndStayText(t *testing.T) {
	d := newDevice(t)
	d.invoke(t.Context(), `{"uriVariables":{"n":{"type":"string"},"state":{"type":"string"}},
		"forms":[{"href":"/relay/{n}{?state}","cov:method":"PUT","cov:accept":60}]}`, object{"n": "a/b", "state": "0&x=1"}, wot.Order{})
	request := d.request()
	want(t, request.Code, codes.PUT)
	var options []string
	for _, option := range request.Options {
		options = append(options, fmt.Sprintf("%d %s", option.ID, option.Value))
	}
	want(t, strings.Join(options, "|"), "11 relay|11 a/b|15 state=0&x=1|17 <")
}

func TestAURLThatFitsNoDatagramIsRefusedBeforeSending(t *testing.T) {
	e := newDevice(t).bind(wot.OpInvoke, `{"uriVariables":{"p":{"type":"string"}},"forms":[{"href":"/{+p}"}]}`)
	for _, path := range []string{strings.Repeat("a", 256), strings.Repeat("a/", 600)} {
		_, err := e.(wot.Sender).Prepare(object{"p": path})
		want(t, strings.Contains(fmt.Sprint(err), "longer than"), true)
	}
}

func TestAnUploadShrinksItsBlocksWhenAsked(t *testing.T) {
	d := newDevice(t)
	text := strings.Repeat("0123456789", 20)
	done := d.invoke(t.Context(), `{"input":{"type":"string"},"forms":[{"href":"/x","contentType":"text/plain","cov:blockwise":{"cov:block1Size":64}}]}`, text, wot.Order{})
	got := ""
	for more := true; more; {
		request := d.request()
		part, _ := blockOf(packet{Message: request}, message.Block1)
		want(t, part.offset, len(got))
		want(t, part.size == 32, got != "")
		got, more, part.size = got+string(request.Payload), part.more, 32
		d.answer(request, map[bool]codes.Code{true: codes.Continue, false: codes.Changed}[more], part.in(nil, message.Block1), "")
	}
	want(t, <-done, "confirmed")
	want(t, got, text)
}

func TestGuarantee3AnActionIsNotRepeatedForTheRestOfItsAnswer(t *testing.T) {
	d := newDevice(t)
	done := d.invoke(t.Context(), plain, object{}, wot.Order{})
	d.answer(d.request(), codes.Changed, block{size: 16, more: true}.in(nil, message.Block2), strings.Repeat("1", 16))
	want(t, <-done, "confirmed")
	_, again := d.receiveWithin(10 * time.Millisecond)
	want(t, again, false)
}

func TestBlocksOfTwoVersionsAreNotJoined(t *testing.T) {
	d := newDevice(t)
	e, done := d.bind(wot.OpRead, plain), make(chan error)
	go func() {
		_, err := e.(wot.Reader).Read(t.Context(), nil)
		done <- err
	}()
	for i := range 2 {
		tag := withNumber(nil, message.ETag, uint32(i+1))
		d.answer(d.request(), codes.Content, block{offset: 16 * i, size: 16, more: i == 0}.in(tag, message.Block2), strings.Repeat("1", 16))
	}
	want(t, <-done, errChanged)
}

func TestMessageIDsDoNotComeRoundOnOnePort(t *testing.T) {
	d := newDevice(t)
	port := func() string {
		done := d.invoke(t.Context(), plain, object{}, wot.Order{})
		clear(d.seen)
		d.answer(d.request(), codes.Changed, nil, "")
		want(t, <-done, "confirmed")
		return d.client.String()
	}
	first := port()
	want(t, port(), first)
	s := d.binding.peers.Values()[0].shared()
	defer s.release()
	for range 1 << 15 {
		s.nextID()
	}
	want(t, port() != first, true)
}

func TestWhatCannotBeServedIsRefusedWithTheFix(t *testing.T) {
	for fix, c := range map[string][3]string{
		"credentials.user": {"coap://hunter2@lamp/", "nosec", plain},
		"key_env":          {"coaps://lamp/", "psk", plain},
		"a coaps href":     {"coap://lamp/", "psk", plain},
		"use psk":          {"coap://lamp/", "basic", plain},
		"multicast":        {"coap://224.0.1.187/", "nosec", plain},
		"none of GET":      {"coap://lamp/", "nosec", `{"forms":[{"href":"/x","cov:method":"PUSH"}]}`},
		"power of two":     {"coap://lamp/", "nosec", `{"forms":[{"href":"/x","cov:blockwise":{"cov:block2Size":100}}]}`},
	} {
		_, err := New().Bind(formOf(t, c[0], c[1], wot.OpInvoke, c[2]), wot.OpInvoke)
		if err == nil || !strings.Contains(err.Error(), fix) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %q", err, fix)
		}
	}
}

func TestSpellingsOfOnePlaceShareAnAddress(t *testing.T) {
	for _, href := range []string{"/relay", "COAP://LAMP:5683/%72elay/", "/relay?on=1", "/relay{?on}"} {
		x := fmt.Sprintf(`{"uriVariables":{"on":{"type":"boolean"}},"forms":[{"href":%q}]}`, href)
		e, err := New().Bind(formOf(t, "coap://lamp/", "nosec", wot.OpSubscribe, x), wot.OpSubscribe)
		want(t, err, nil)
		want(t, e.Address(), "coap://lamp:5683/relay")
	}
}

func BenchmarkInvoke(b *testing.B) {
	d := newDevice(b)
	command, _ := d.bind(wot.OpInvoke, plain).(wot.Sender).Prepare(object{})
	go func() {
		for m, open := d.receiveWithin(time.Minute); open; m, open = d.receiveWithin(time.Minute) {
			d.answer(m, codes.Changed, nil, "true")
		}
	}()
	for b.Loop() {
		_, err := command(b.Context(), wot.Order{})
		want(b, err, nil)
	}
}
