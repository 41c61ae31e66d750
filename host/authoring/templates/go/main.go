// A toolcell tool: the arguments arrive as JSON on stdin, and what it prints is the result.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
)

type greeting struct {
	Name string `json:"name"`
}

func greet(in greeting) (string, error) {
	if strings.TrimSpace(in.Name) == "" {
		return "", errors.New("the name is blank; say whom to greet")
	}
	return fmt.Sprintf("Hello, %s!", in.Name), nil
}

// serve gives a tool its arguments and prints its result.
func serve[In any](tool func(In) (string, error)) error {
	var in In
	if err := json.NewDecoder(os.Stdin).Decode(&in); err != nil {
		return err
	}
	result, err := tool(in)
	fmt.Print(result)
	return err
}

func main() {
	var err error
	// These are the `args` of each tool in tool.toml.
	switch command := strings.Join(os.Args[1:], " "); command {
	case "greet":
		err = serve(greet)
	default:
		err = fmt.Errorf("there is no tool %q", command)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
