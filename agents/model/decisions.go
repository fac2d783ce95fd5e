package model

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"math"
	"net/http"
	"slices"
	"strings"
)

// decisions is OpenRouter's Decisions API, whose models write no text.
type decisions struct{ *server }

func (d decisions) Complete(context.Context, *Request) (Reply, error) {
	return Reply{}, d.failure(errors.New("it only answers fixed questions, so it can decide but not ask or do"), "")
}

// decision is one answer on the wire.
type decision struct {
	Type       string   `json:"type"`
	Choice     string   `json:"choice"`
	Score      *float64 `json:"score"`
	Noul       *float64 `json:"noul"`
	Confidence *float64 `json:"confidence"`
}

func (d decisions) Decide(ctx context.Context, situation Situation, questions []Question) ([]Answer, Usage, error) {
	var result struct {
		frameError
		Answers map[string]decision `json:"answers"`
		Usage   struct {
			Input  int      `json:"input_tokens"`
			Output int      `json:"output_tokens"`
			Cost   *float64 `json:"cost"`
		} `json:"usage"`
	}
	err := d.post(ctx, exchange{address: d.base, body: d.encode(situation, questions), authorize: bearer, declines: declinesToDecide, read: func(response *http.Response, _ string) error {
		result.Error, result.Answers = nil, nil
		err := readFrames(response, func(frame []byte) error { return decode(frame, &result) })
		if err == nil && result.Answers == nil {
			return errors.New(`the answer has no "answers" (check options.api_base)`)
		}
		return err
	}})
	if err != nil && !errors.Is(err, errDeclined) {
		return nil, Usage{}, err
	}
	answers := make([]Answer, len(questions))
	for i, question := range questions {
		answers[i] = result.Answers[question.Name].answer(question)
	}
	return answers, d.usage(count{result.Usage.Input, result.Usage.Output, result.Usage.Cost}, len(situation.State), 0), nil
}

// declinesToDecide knows a model's refusal, which this API reports as a failure.
func declinesToDecide(status int, body []byte) bool {
	return status == http.StatusBadGateway && bytes.Contains(body, []byte("refused")) && !bytes.Contains(body, []byte("onnection refused"))
}

func (d decisions) encode(situation Situation, questions []Question) object {
	asked := object{}
	for _, question := range questions {
		question.Instructions = strings.TrimSpace(situation.Instructions + "\n\n" + cmp.Or(question.Instructions, question.Name))
		asked[question.Name] = encodeQuestion(question)
	}
	body, state := maps.Clone(d.extra), `{"context":`+string(situation.State)+"}"
	body["model"], body["state"], body["questions"] = d.id, json.RawMessage(state), asked
	if len(situation.Images) > 0 {
		body["state"] = illustrated(state, situation.Images)
	}
	return body
}

func encodeQuestion(question Question) object {
	encoded := object{"type": question.Type, "instructions": question.Instructions}
	switch question.Type {
	case Predicate:
		encoded["type"] = "noul"
	case Score:
		encoded["criteria"] = question.Values
	case Choice:
		criteria := object{}
		for _, value := range question.Values {
			criteria[value] = value
		}
		encoded["criteria"] = criteria
	}
	return encoded
}

// answer checks a decision against its question. A score is a position among
// the values, and is rounded but never clamped.
func (d decision) answer(question Question) Answer {
	within := func(x *float64, most float64) bool { return x != nil && *x >= 0 && *x <= most }
	answer := Answer{Type: question.Type, Name: question.Name}
	if within(d.Confidence, 1) {
		answer.Confidence = d.Confidence
	}
	switch {
	case d.Type == Refusal, d == (decision{}):
		return Answer{Type: Refusal, Name: question.Name, Reason: "model_refused"}
	case question.Type == Choice && slices.Contains(question.Values, d.Choice):
		answer.Choice = d.Choice
	case question.Type == Score && within(d.Score, float64(len(question.Values)-1)):
		answer.Score = question.Values[int(math.RoundToEven(*d.Score))]
	case question.Type == Predicate && within(d.Noul, 1):
		answer.Probability = d.Noul
	default:
		return Answer{Type: Refusal, Name: question.Name, Reason: "not_a_choice"}
	}
	return answer
}
