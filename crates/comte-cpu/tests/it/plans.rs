use comte_cpu::{Cpu, InstructionSet};
use comte_plan::testing::{self, Case, Generator, Switching};
use comte_plan::{Backend, BackendError, Direction, Plan, Reference};

fn check(case: &Case, threads: usize, what: &str) {
    let expected = case.run(&Reference).unwrap();
    for instructions in InstructionSet::available() {
        let cpu = Cpu::with_instructions(Some(threads), instructions).unwrap();
        let outputs = case.run(&cpu).unwrap();
        assert!(outputs == expected, "{what} on {}: {:?}", cpu.name(), case.compare(&outputs));
    }
}

#[test]
fn random_plans_give_the_reference_s_residues() {
    for seed in 0..64 {
        check(&Case::random(4 + seed as u32 % 7, seed), 1, &format!("seed {seed}"));
    }
}

#[test]
fn threads_change_no_residue() {
    for (log_degree, threads) in [(12, 2), (13, 3), (14, 16)] {
        check(&Case::random(log_degree, threads as u64), threads, "a random plan");
    }
}

#[test]
fn transforms_of_every_degree_match_under_every_kind_of_prime() {
    for log_degree in 4..=17 {
        let mut generator = Generator::new(testing::ring(log_degree, 4), 1);
        let [a, b] = generator.ciphertext(4);
        let value = [generator.transform(Direction::Forward, &a), generator.transform(Direction::Inverse, &b)];
        generator.output(&value);
        check(&generator.finish(), 1, &format!("degree 2^{log_degree}"));
    }
}

#[test]
fn conversions_of_any_number_of_extreme_residues_match() {
    for inputs in 1..=40 {
        for rounded in [false, true] {
            check(&Case::conversion(8, inputs, 13, rounded, inputs as u64), 1, &format!("{inputs} inputs"));
        }
    }
}

#[test]
fn long_sums_of_extreme_residues_match_at_every_period() {
    for shift in 0..=9 {
        let mut generator = Generator::new(testing::ring(9, 5), shift.into());
        let value = generator.ciphertext(4);
        let value = generator.linear_transform(&value, Switching { auxiliary: 1, digit: 1 }, 70, 2, shift);
        generator.output(&value);
        check(&generator.finish(), 1, &format!("shift {shift}"));
    }
}

#[test]
fn eight_callers_of_one_plan_get_the_serial_results() {
    let (case, cpu) = (Case::random(12, 5), Cpu::new(Some(3)).unwrap());
    let (expected, inputs) = (case.run(&Reference).unwrap(), case.upload(&cpu).unwrap());
    let executable = cpu.prepare(case.plan).unwrap();
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                for _ in 0..5 {
                    let outputs = executable.run(&inputs.iter().collect::<Vec<_>>()).unwrap();
                    assert!(outputs.iter().map(|buffer| cpu.download(buffer).unwrap()).eq(expected.iter().cloned()));
                }
            });
        }
    });
}

#[test]
fn short_and_foreign_inputs_and_zero_threads_are_refused() {
    let (case, cpu) = (Case::conversion(8, 2, 2, false, 0), Cpu::new(Some(1)).unwrap());
    let executable = cpu.prepare(case.plan).unwrap();
    assert!(matches!(executable.run(&[&cpu.upload(vec![0; 511]).unwrap()]), Err(BackendError::Input { .. })));
    assert!(matches!(executable.run(&[&Reference.upload(vec![0; 512]).unwrap()]), Err(BackendError::Device(_))));
    assert_eq!(Cpu::new(Some(0)).err().unwrap().to_string(), "0 threads were asked for; choose 1 to 1024");
}

#[test]
fn a_wrongly_built_plan_is_refused_before_it_runs() {
    let (case, cpu) = (Case::random(4, 0), Cpu::new(Some(1)).unwrap());
    let refusal = |damage: fn(&mut Plan)| {
        let mut plan = case.plan.clone();
        damage(&mut plan);
        cpu.prepare(plan).err().unwrap().to_string()
    };
    assert!(refusal(|plan| plan.inputs[0] -= 1).contains("outside its buffer"));
    assert!(refusal(|plan| plan.outputs[0] += 16).contains("exactly once"));
    assert!(refusal(|plan| plan.steps.reverse()).contains("read before"));
    assert!(refusal(|plan| plan.steps.push(plan.steps[0].clone())).contains("written twice"));
}
