"""Which columns are read, unasked and as asked."""

from fractions import Fraction

import pytest

from exactloss.files import read_predictions
from tests.files.support import mean_loss, nats, refusal, result, run, softmax_loss

LOSS = mean_loss(["0.6", "0.75"])


def csv(text):
    return text.replace(" / ", "\n") + "\n"


@pytest.mark.parametrize(
    "text",
    [
        "y_true,y_pred / 1,0.6 / 0,0.25",
        "rained,chance / 1,0.6 / 0,0.25",
        "id,age,fold,label,pred,prob / 7,31,0,1,1,0.6 / 8,45,1,0,0,0.25",
        "trueLabel,share,predictedProbability / 1,0.3,0.6 / 0,0.9,0.25",
        "label,x0,x1,prob / 1,0.1,0.2,0.6 / 0,0.3,0.1,0.25",
        "0,0.6,0.4 / 1,0.25,0.75",
        "label,p_no / yes,0.4 / yes,0.25",
        "label,p_spam / spam,0.6 / ham,0.25",
        "label,p_no / no,0.6 / yes,0.25",
        "label,prob1 / 1,0.6 / 0,0.25",
        "label,cat,dog / cat,0.6,0.4 / dog,0.25,0.75",
        "dog,cat,animal / 0.4,0.6,Cat / 0.75,0.25,DOG",
        "label,cat,dog,eel / cat,0.6,0.3,0.1 / dog,0.25,0.75,0",
        "label,cat,dog,age,confidence / cat,0.6,0.4,3,0.6 / dog,0.25,0.75,4,0.75",
        "label,P(cat),P(sea lion) / cat,0.6,0.4 / sea lion,0.25,0.75",
        "label,cat_prob,dog_prob,cat_logit,dog_logit / cat,0.6,0.4,3,1 / dog,0.25,0.75,1,2",
        "label,a,A / a,0.6,0.4 / A,0.25,0.75",
        "label,n,t,y / t,0.3,0.6,0.1 / y,0.25,0,0.75",
        "target,p10,p2,page / 2,0.4,0.6,1 / 10,0.75,0.25,1",
        "y,0,1 / 0.0,0.6,0.4 / 1.0,0.25,0.75",
        "y,p_0.0,p_1.0 / 0,0.6,0.4 / 1,0.25,0.75",
        "y,prob_0,prob_1 / FALSE,0.6,0.4 / TRUE,0.25,0.75",
        "target,Class_1,Class_2 / Class_1,0.6,0.4 / Class_2,0.25,0.75",
        "prob1,prob1_outcome,prob2,prob2_outcome / 0.6,1,0.4,0 / 0.25,0,0.75,1",
        "y_cat,y_dog,p_dog,p_cat / 1,0,0.4,0.6 / 0,1,0.75,0.25",
        "y_true_0,y_true_1,y_pred_0,y_pred_1 / 1,0,0.6,0.4 / 0,1,0.25,0.75",
        "y_cat,y_dog,p_dog,p_cat / TRUE,FALSE,0.4,0.6 / FALSE,TRUE,0.75,0.25",
    ],
)
def test_one_sensible_reading_needs_no_flags(write, text):
    assert nats(write(csv(text))) == LOSS


@pytest.mark.parametrize(
    ("text", "complaint", "flags"),
    [
        ("label,a,b / 1,0.6,0.1 / 0,0.25,0.2", "could be in 'a', 'b'", "--prob a"),
        ("label,p1,p2 / 1,0.6,0.1 / 0,0.25,0.2", "could be in 'p1', 'p2'", "--prob P1"),
        ("a,b,prob / 1,0,0.6 / 0,0,0.25", "could be in 'a', 'b'", "--label a"),
        ("label,target,prob / 1,0,0.6 / 0,1,0.25", "'label', 'target'", "--label label"),
        ("label,prob / spam,0.6 / ham,0.25", "--positive", "--positive spam"),
        ("label,prob / 2,0.6 / 1,0.25", "--positive", "--positive 2"),
        ("label,prob_0 / 0,0.6 / 1,0.25", "--positive", "--positive 0"),
        ("label,x,z / 0,0.6,0.4 / 1,0.25,0.75", "in class order", "--prob x --prob z"),
        ("y,p1,p2 / 0,0.6,0.4 / 1,0.25,0.75", "in class order", "--prob p*"),
        (
            "label,a_cat,a_dog,b_cat,b_dog / cat,0.6,0.4,0.5,0.5 / dog,0.25,0.75,0.5,0.5",
            "'a_cat', 'a_dog', 'b_cat', 'b_dog'",
            "--prob a_dog --prob a_cat",
        ),
        (
            "u,v,a,b / 1,0,0.4,0.6 / 0,1,0.75,0.25",
            "could be in 'u', 'v'",
            "--label u --prob b --label v --prob a",
        ),
        ("y,pred,score / 1,1,0.6 / 1,0,0.75", "of the class in 'pred'", "--prob score"),
        (
            "y0,y1,p0,p1,p2 / 1,0,0.6,0.4,1e-9 / 0,1,0.25,0.75,0",
            "goes with 'p2'",
            "--prob p0 --prob p1",
        ),
        ("y,win % / 1,0.6 / 0,0.25", "may hold percentages", "--prob win*"),
        ("0,1 / 1,0.6 / 0,0.25", "--header or --no-header", "--header"),
    ],
)
def test_several_readings_are_listed_and_can_be_chosen(write, text, complaint, flags):
    file = write(csv(text))
    assert complaint in refusal("score", file)
    assert nats(file, *flags.split()) == LOSS


def test_the_choice_is_printed(write):
    _, out, _ = run("score", write(csv("id,won,forecast,weight / 1,1,0.6,2 / 2,0,0.25,1")))
    assert "probabilities from 'forecast', for the label '1'" in out
    assert "labels from 'won'" in out
    assert "'weight' is not used" in out


def test_classes_that_first_come_late_in_a_sorted_file(write, in_chunks):
    in_chunks()
    file = write("label,cat,dog,eel\n" + "cat,2,1,0\n" * 150 + "dog,2,1,0\neel,2,1,0\n")
    assert nats(file, "--takes", "logits") == softmax_loss([[2, 1, 0]] * 152, [0] * 150 + [1, 2])


def test_a_column_of_logits_that_no_label_names_is_not_guessed(write):
    file = write(csv("label,cat,dog,age / cat,2,1,7 / dog,2,1,9"))
    assert "'cat', 'dog', 'age'" in refusal("score", file, "--takes", "logits")


def test_soft_labels_and_weights(write, either_size):
    file = write(csv("outcome,prob,w / 0.5,0.6,2 / TRUE,0.25,1/2 / 0,1,0"))
    expected = mean_loss(["0.6", "0.4", "0.25"], [1, 1, "0.5"])
    assert nats(file, "--weight", "w") == expected


def test_logits_are_known_by_their_names(write, either_size):
    expected = softmax_loss([[0, "2.5"], [0, "-40"]], [1, 0])
    assert nats(write(csv("label,logit / 1,2.5 / 0,-40"))) == expected
    assert (
        nats(write(csv("label,logit_0,logit_1,logit_2 / 1,0,2.5,-inf / 0,0,-40,-inf"))) == expected
    )


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ("token,logprob / The,-1.5 / label,-0.5", ""),
        ("token_id,target,log_prob / 5,17,-1.5 / 6,93,-0.5", ""),
        ('{"logprob":-1,"top":[{"logprob":-0.5}]} / {"logprob":-1,"top":[]}', ""),
        ("-1.5 / -0.5", "--takes log-probabilities"),
        ("the,-1.5 / cat,-0.5", "--takes log-probabilities"),
        ("label,a,b / a,-1.5,-0.3 / b,-1,-0.5", "--takes log-probabilities"),
    ],
)
def test_log_probabilities(write, either_size, text, flags):
    found = result("score", write(csv(text)), *flags.split())
    assert (Fraction(found["nats"]), found["perplexity"]) == (1, "2.718281828459045")


SUBMISSION = "id,cat,dog / a,0.6,0.4 / x,0.5,0.5 / b,0.25,0.75"


@pytest.mark.parametrize(
    ("submission", "solution", "flags"),
    [
        (SUBMISSION, "id,species / b,dog / a,cat", ""),
        (SUBMISSION, "ID,dog,cat,Usage / b,1,0,Public / a,0,1,Private", ""),
        (SUBMISSION.replace("id", "img"), "img,label / b,dog / a,cat", ""),
        (SUBMISSION, "image,label / b ,dog / a,cat", "--id id --id image"),
        ("id,target / 1,0.6 / 2,0.25 / 3,0.5", "id,target / 2.0,0 / 1.0,1", ""),
        ("id,is_dup / 1,0.6 / 2,0.25 / 3,0.5", "id,is_dup,fold / 2,0,1 / 1,1,0", ""),
    ],
)
def test_a_submission_is_joined_to_its_solution(write, either_size, submission, solution, flags):
    files = write(csv(submission)), "--truth", write(csv(solution), "solution.csv")
    found = result("score", *files, *flags.split())
    assert (found["nats"], found["rows"]) == (str(LOSS), 2)
    assert found["skipped"] == {"predictions whose id has no label": 1}


@pytest.mark.parametrize(
    "labels", ["0 / 1", "label / 0 / 1", ",y / 7,0 / 3,1", "0,1,2 / 1,0,0 / 0,1,0"]
)
def test_labels_without_ids_go_by_position(write, either_size, labels):
    file = write(csv(",0,1,2 / 0,0.6,0.4,0 / 1,0.25,0.75,0"))
    assert nats(file, "--truth", write(csv(labels), "labels.txt")) == LOSS


def test_a_bare_list_of_names_keeps_its_first_row(write):
    file = write(csv("cat,dog / 0.6,0.4 / 0.25,0.75 / 1,0"))
    truth = write(csv("cat / dog / cat"), "labels.txt")
    assert nats(file, "--truth", truth) == mean_loss(["0.6", "0.75", 1])


def test_an_ignored_label_is_counted(write, either_size):
    file = write(csv("label,p0,p1 / 0,0.6,0.4 / -100,0.5,0.5 / 1,0.25,0.75"))
    assert "line 3" in refusal("score", file)
    found = result("score", file, "--ignore-label", -100)
    assert (found["nats"], found["skipped"]) == (str(LOSS), {"rows with the ignored label": 1})


def test_rows_and_arrays_for_the_library(write):
    file = read_predictions(write(csv("label,dog,cat / dog,1/3,2/3 / cat,0.1,0.9")))
    third, tenth = Fraction(1, 3), Fraction(1, 10)
    assert list(file.classes) == ["cat", "dog"]
    assert list(file.exact_rows()) == [((0, 1), (2 * third, third)), ((1, 0), (9 * tenth, tenth))]
    labels, predictions, weights = file.arrays()
    assert (labels.tolist(), predictions.tolist()) == ([1, 0], [[2 / 3, 1 / 3], [0.9, 0.1]])
    assert weights is None
    binary = read_predictions(write(csv("y,p / 0.1,1/3")), label="y", prob="p")
    assert list(binary.exact_rows()) == [((9 * tenth, tenth), (2 * third, third))]
