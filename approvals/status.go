package approvals

import (
	"cmp"
	"slices"
)

// Status is what the desk is doing. It shows no question's content.
type Status struct {
	// Waiting counts each person's open questions.
	Waiting     map[string]int     `json:"waiting,omitempty"`
	Stations    []StationStatus    `json:"stations,omitempty"`
	StopButtons []StopButtonStatus `json:"stop_buttons,omitempty"`
}

// StationStatus describes a station.
type StationStatus struct {
	Name   string   `json:"name"`
	People []string `json:"people"`
	// Asking is the action whose question is lit, if any.
	Asking   string   `json:"asking,omitempty"`
	Problems []string `json:"problems,omitempty"`
}

// StopButtonStatus describes a stop button.
type StopButtonStatus struct {
	Name string `json:"name"`
	// State is [StopSafe], [StopPressed] or [StopUnknown].
	State   string `json:"state"`
	Problem string `json:"problem,omitempty"`
}

// Status describes the desk.
func (d *Desk) Status() Status {
	status := Status{Waiting: map[string]int{}}
	d.mu.Lock()
	for _, q := range d.questions {
		for _, person := range q.people() {
			if q.concerns(person) {
				status.Waiting[person]++
			}
		}
	}
	for _, s := range d.stations {
		status.Stations = append(status.Stations, s.statusLocked())
	}
	stops := d.stops
	d.mu.Unlock()
	for _, b := range stops {
		b.mu.Lock()
		status.StopButtons = append(status.StopButtons, StopButtonStatus{b.name, b.state, b.problem})
		b.mu.Unlock()
	}
	slices.SortFunc(status.Stations, func(a, b StationStatus) int { return cmp.Compare(a.Name, b.Name) })
	slices.SortFunc(status.StopButtons, func(a, b StopButtonStatus) int { return cmp.Compare(a.Name, b.Name) })
	return status
}

func (s *station) statusLocked() StationStatus {
	status := StationStatus{Name: s.name, People: s.people()}
	if s.round != nil {
		status.Asking = s.round.question.Target
	}
	for _, l := range s.links {
		if l.upSince.IsZero() {
			status.Problems = append(status.Problems, l.name+" cannot be heard")
		}
	}
	for _, b := range s.buttons {
		if b != nil && b.level && b.down && b.began.IsZero() && !b.upSince.IsZero() {
			status.Problems = append(status.Problems, b.name+" has not been seen released")
		}
	}
	if s.puzzled {
		status.Problems = append(status.Problems, s.buttons[roleYes].name+` sent a message that is no press; compare "when" with what it sends`)
	}
	if s.lamp != nil {
		if failure, failed := s.desk.unclear[s.lamp.id].(stepError); failed { //nolint:errorlint // It is stored unwrapped.
			status.Problems = append(status.Problems, "its lamp may still be lit: "+failure.Error())
		}
	}
	return status
}
