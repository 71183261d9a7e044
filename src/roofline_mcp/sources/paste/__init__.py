"""Reading whatever a user pastes into a recording. Nothing in it is ever run or contacted."""
