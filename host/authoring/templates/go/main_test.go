package main

import "testing"

func TestGreet(t *testing.T) {
	if got, err := greet(greeting{Name: "Ada"}); got != "Hello, Ada!" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
	if _, err := greet(greeting{Name: " "}); err == nil {
		t.Error("a blank name was greeted")
	}
}
