"""The feature vector of a module: CompilerGym's Autophase counts, then its InstCount counts."""

import numpy as np
from numpy.typing import NDArray

AUTOPHASE_NAMES = tuple(
    """
    BBNumArgsHi BBNumArgsLo onePred onePredOneSuc onePredTwoSuc oneSuccessor twoPred twoPredOneSuc
    twoEach twoSuccessor morePreds BB03Phi BBHiPhi BBNoPhi BeginPhi BranchCount returnInt CriticalCount
    NumEdges const32Bit const64Bit numConstZeroes numConstOnes UncondBranches binaryConstArg NumAShrInst
    NumAddInst NumAllocaInst NumAndInst BlockMid BlockLow NumBitCastInst NumBrInst NumCallInst
    NumGetElementPtrInst NumICmpInst NumLShrInst NumLoadInst NumMulInst NumOrInst NumPHIInst NumRetInst
    NumSExtInst NumSelectInst NumShlInst NumStoreInst NumSubInst NumTruncInst NumXorInst NumZExtInst
    TotalBlocks TotalInsts TotalMemInst TotalFuncs ArgsPhi testUnary
    """.split()  # noqa: SIM905
)
# In the order of LLVM's opcode numbers, which start at 1.
OPCODES = tuple(
    """
    Ret Br Switch IndirectBr Invoke Resume Unreachable CleanupRet CatchRet CatchSwitch CallBr FNeg Add
    FAdd Sub FSub Mul FMul UDiv SDiv FDiv URem SRem FRem Shl LShr AShr And Or Xor Alloca Load Store
    GetElementPtr Fence AtomicCmpXchg AtomicRMW Trunc ZExt SExt FPToUI FPToSI UIToFP SIToFP FPTrunc
    FPExt PtrToInt IntToPtr BitCast AddrSpaceCast CleanupPad CatchPad ICmp FCmp PHI Call Select UserOp1
    UserOp2 VAArg ExtractElement InsertElement ShuffleVector ExtractValue InsertValue LandingPad Freeze
    """.split()  # noqa: SIM905
)
INSTCOUNT_NAMES = tuple(f"{name}Count" for name in ("TotalInsts", "TotalBlocks", "TotalFuncs", *OPCODES))

Features = NDArray[np.int32]
SIZE = len(AUTOPHASE_NAMES) + len(INSTCOUNT_NAMES)
AUTOPHASE = slice(0, len(AUTOPHASE_NAMES))
INSTCOUNT = slice(len(AUTOPHASE_NAMES), SIZE)
INSTRUCTIONS = INSTCOUNT.start


def scaled(features: Features, part: slice = slice(0, SIZE)) -> NDArray[np.float32]:
    """A network's view of a module's mix and size: each count's share of the instructions, then its logarithm."""
    counts = features[..., part]
    shares = counts / np.maximum(features[..., INSTRUCTIONS, None], 1)
    return np.concatenate([np.sqrt(shares), np.log1p(counts) / 5], axis=-1, dtype=np.float32)


def named(features: Features) -> dict[str, int]:
    return dict(zip(AUTOPHASE_NAMES + INSTCOUNT_NAMES, features.tolist(), strict=True))
